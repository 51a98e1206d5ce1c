"""The JSON Schemas, with which an editor checks and completes a config or a case."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from inferlab.pipeline.profiles import Profile
from inferlab.scenario.deployment import SWEEPABLE, Deployments
from reference.fields import default, description

BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


class _Documented(GenerateJsonSchema):
    """With the page's descriptions and defaults."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        found, model = super().model_schema(schema), schema["cls"]
        properties = found["properties"]
        for name, field in model.model_fields.items():
            own = properties[name]
            for key in ("title", "description", "default", "shipped", "default_depends"):
                own.pop(key, None)
            if issubclass(model, Deployments) and name in SWEEPABLE:
                own = {"anyOf": [own, {"type": "array", "items": own, "minItems": 1}]}
            properties[name] = {"description": description(field)} | own
            if (value := default(field)) is not None:
                properties[name]["default"] = value
        return found


def _without_defaults(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Its blocks are copied in, since others share them."""
    block = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else {}
    own = {key: value for key, value in (block | schema).items() if key not in ("$ref", "default")}
    if "properties" in own:
        own["properties"] = {
            name: _without_defaults(each, definitions) for name, each in own["properties"].items()
        }
    return own


def _as_users_write(schema: Any) -> Any:
    """The validators also take a null entry, a lone value for a sweep and a text for a document."""
    if not isinstance(schema, dict):
        return [_as_users_write(each) for each in schema] if isinstance(schema, list) else schema
    schema = {BOUNDS.get(name, name): _as_users_write(each) for name, each in schema.items()}
    for pattern, entry in schema.get("patternProperties", {}).items():
        schema["patternProperties"][pattern] = {"anyOf": [entry, {"type": "null"}]}
    if schema.get("maxItems") == 256:
        told = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return told | {"anyOf": [schema, schema["items"]]}
    return schema | {"type": ["object", "string"]} if schema.get("title") == "Document" else schema


def schema_of(root: type[BaseModel]) -> Any:
    schema = root.model_json_schema(schema_generator=_Documented)
    definitions = schema["$defs"]
    if (name := Profile.__name__) in definitions:  # it inherits whatever it leaves out
        definitions[name] = _without_defaults(definitions[name], definitions)
    return _as_users_write(schema)
