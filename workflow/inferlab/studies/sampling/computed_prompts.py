"""Prompts for the checks that are computed from a seed, so there are as many as a bound needs.

Penalties hurt where a right answer must repeat itself or its prompt: in JSON's keys and quotes, and in digits.
"""

from random import Random
from string import ascii_uppercase

from inferlab.formats.items import Item
from inferlab.studies.sampling.expectations import Expected

NAMES = "Ada Bruno Chen Dara Emil Farah Goran Hana Ivo Jun Kira Luis Mina Noor Omar Pia".split()
CITIES = "Oslo Lima Cairo Kyoto Porto Quito Delhi Perth Tunis Riga".split()
GOODS = "apples bolts candles drills envelopes forks gloves hinges jars kettles".split()
NUMBER = r"\d+"
Asked = tuple[str, Expected]


def _people(rng: Random) -> str:
    facts = " ".join(
        f"{name} is {rng.randint(18, 80)} and lives in {rng.choice(CITIES)}."
        for name in rng.sample(NAMES, rng.randint(2, 4))
    )
    return f'{facts} Give an array with an object for each person, with the keys "name", "age" and "city".'


def _order(rng: Random) -> str:
    lines = ", ".join(f"{rng.randint(2, 30)} {good}" for good in rng.sample(GOODS, rng.randint(2, 4)))
    return (
        f'{rng.choice(NAMES)} orders {lines}. Give an object with the keys "customer" and "items", where each item '
        'has the keys "product" and "quantity".'
    )


def _grid(rng: Random) -> str:
    rows, number = rng.randint(2, 4), rng.randint(0, 99)
    return f"Give an array of {rows} arrays, each of which holds the number {number} three times."


def _stock(rng: Random) -> str:
    goods = rng.sample(GOODS, rng.randint(3, 6))
    return (
        f"We have {', '.join(goods[1:])}, but no {goods[0]}. Give an object with each product as a key, and true or "
        "false for whether we have it."
    )


def json_prompt(number: int, seed: int) -> Asked:
    tasks = (_people, _order, _grid, _stock)
    task = tasks[number % len(tasks)](Random(f"json/{seed}/{number}"))
    return f"{task} Reply with JSON only.", Expected(is_json=True)


def _sum(rng: Random) -> tuple[str, int]:
    first, second = rng.randint(11, 99), rng.randint(2, 99)
    return f"What is {first} + {second}?", first + second


def _product(rng: Random) -> tuple[str, int]:
    first, second = rng.randint(2, 12), rng.choice([*range(2, 13), 100, 111, 1000])
    return f"What is {first} * {second}?", first * second


def _lookup(rng: Random) -> tuple[str, int]:
    numbers = {
        name: int("".join(rng.choices("1177", k=3) + rng.choices("0058", k=4)))
        for name in rng.sample(NAMES, 3)
    }
    facts, name = (
        " ".join(f"{name}'s account is {each}." for name, each in numbers.items()),
        rng.choice([*numbers]),
    )
    return f"{facts} What is {name}'s account?", numbers[name]


def _largest(rng: Random) -> tuple[str, int]:
    numbers = rng.sample(range(100, 1000), 4)
    return f"Which is the largest of {' and '.join(map(str, numbers))}?", max(numbers)


def prompt_with_a_result(number: int, seed: int) -> Asked:
    tasks = (_lookup, _sum, _largest, _product)
    question, result = tasks[number % len(tasks)](Random(f"result/{seed}/{number}"))
    return f"{question} Answer with the number only.", Expected(result=str(result), result_pattern=NUMBER)


def prompt_of_item(item: Item) -> Asked:
    letters = ascii_uppercase[: len(item.options)]
    options = "\n".join(f"{letter}. {option}" for letter, option in zip(letters, item.options, strict=True))
    # "A" and "I" are words too, so a letter counts only where no word follows it.
    pattern = rf"(?<![\w'’])[{letters}](?![\w'’]| [a-z])"
    text = f"{item.text}\n{options}\nEnd your answer with the letter of the right option."
    return text, Expected(result=letters[item.label], result_pattern=pattern)
