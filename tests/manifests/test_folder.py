import json

import pytest

from inferlab.errors import InputError
from inferlab.manifests.files import write_manifests
from inferlab.manifests.folder import RECORD
from inferlab.records.files import sha256
from manifests.written import POLICY, USUAL, changed, option_of


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_rerun_leaves_none_of_an_earlier_plans_files_and_all_of_the_users(tmp_path):
    used, fresh, option = tmp_path / "used", tmp_path / "fresh", option_of()
    earlier = [option | {"gpu": "l40s"}, changed(option, {"autoscale": POLICY})]
    assert write_manifests(used, earlier, USUAL) == [used / "l40s", used / "h100_sxm"]
    assert (used / "h100_sxm/apply/scaled-object.yaml").exists()
    (used / "h100_sxm/apply/ingress.yaml").write_text("mine")
    for folder in (used, fresh):
        write_manifests(folder, [option], USUAL)
    assert contents(used) == contents(fresh) | {"h100_sxm/apply/ingress.yaml": "mine"}
    assert not (used / "l40s").exists()


@pytest.mark.parametrize("name", ["deployment.yaml", "scaled-object.yaml", "router.yaml"])
def test_a_file_that_was_edited_or_is_the_users_own_stops_all_writing(name, tmp_path):
    write_manifests(tmp_path, [changed(option_of(), {"autoscale": POLICY})], USUAL)
    (tmp_path / "h100_sxm/apply" / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=f"{name} was edited"):
        write_manifests(tmp_path, [option_of() | {"routing": "cache_aware"}], USUAL)
    assert contents(tmp_path) == before


def test_nothing_outside_the_folder_is_touched(tmp_path):
    (outside := tmp_path / "outside").write_text("mine")
    (folder := tmp_path / "manifests").mkdir()
    (folder / RECORD).write_text(json.dumps({"../outside": sha256(outside)}))
    write_manifests(folder, [], USUAL)
    assert outside.exists()
    with pytest.raises(InputError, match="plain name"):
        write_manifests(folder, [option_of() | {"gpu": ".."}], USUAL)


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(InputError, match=r"cannot be written to .*taken"):
        write_manifests(tmp_path / "taken", [option_of()], USUAL)
