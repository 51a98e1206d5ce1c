"""Generates real answers of three model families, to be labelled by reading and to score loop detection on.

python tests/benchmarks/loop_answers.py ANSWERS.jsonl

Every answer is written, without labels. No prompt is one of the development data's. The draws are seeded,
but another CPU may round bfloat16 differently and so give other answers.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

BATCH_SIZE = 48
MAX_NEW_TOKENS = 200
SEED = 4
# Flan-T5's vocabulary has no Chinese, Japanese or Thai, and little Russian.
LATIN_SCRIPT = {"en", "de", "es", "fr"}


class Sampler(NamedTuple):
    name: str
    temperature: float
    repetition_penalty: float = 1.0
    frequency_penalty: float = 0.0


class Request(NamedTuple):
    language: str
    prompt: str
    sampler: Sampler


SAMPLERS = [
    Sampler("greedy", 0.0),
    Sampler("t0.7", 0.7),
    Sampler("t0.3-frequency0.1", 0.3, frequency_penalty=0.1),
    Sampler("t0.3", 0.3),
    Sampler("greedy-repetition1.1", 0.0, repetition_penalty=1.1),
]

INSTRUCTIONS = {
    "en": [
        "Tell a long story about a tailor who inherits a camel.",
        "Describe at length how people have measured distance since antiquity.",
        "What are the benefits and drawbacks of working night shifts?",
        "Suggest thirty names for a rowing club.",
        "List twenty things to do before adopting a puppy.",
        "Name as many kinds of tree as you can.",
        "Write a C# class Vehicle with six properties and a constructor that sets each.",
        "Write an HTML select element with an option for each of twelve countries.",
        "Write a GitHub Actions workflow with three jobs.",
        "Give a JSON array of seven mountains with name, range and height.",
        "Write eleven rows of CSV with the columns room, guest and nights.",
        "Make a Markdown table of the numbers 1 to 14 with their squares and cubes.",
        "Convert 437 to binary, showing every division and remainder.",
        "A candle is 36 cm tall and burns 3 cm an hour. Show its height after each of eleven hours.",
        "Write a poem about a windmill in which every stanza opens with the same line.",
        "Write a marching song with a chorus about a muddy road.",
        "Write 'Please return your tray' six times.",
        "List the multiples of four from 4 to 112, then say 'finished'.",
        "Write a ten-day practice schedule for a guitar beginner, day by day.",
        "Write a conversation between a customs officer and a traveller carrying a cactus.",
    ],
    "de": [
        "Erkläre ausführlich, wie aus Milch Käse wird.",
        "Gib vierzehn Tipps für die erste Bergwanderung.",
        "Steigere zehn Adjektive, jeweils mit Komparativ und Superlativ.",
        "Schreibe ein Seemannslied über einen rostigen Kutter, mit Kehrreim.",
    ],
    "es": [
        "Cuenta la historia de una cartógrafa perdida en el desierto.",
        "Enumera dieciocho herramientas de un taller.",
        "Escribe un JSON con cinco equipos y sus puntos.",
        "Suma 2/3 y 5/8 mostrando cada paso.",
    ],
    "fr": [
        "Explique comment les abeilles fabriquent la cire.",
        "Présente dans un tableau six monuments avec leur ville.",
        "Compose un poème sur un parapluie oublié.",
        "Recopie six fois « le train part à midi ».",
    ],
    "ru": [
        "Напиши рассказ о циркаче, который потерял голос.",
        "Перечисли шестнадцать видов транспорта.",
        "Объясни, откуда берётся северное сияние.",
        "Составь JSON с четырьмя озёрами и их глубиной.",
        "Повтори шесть раз слова «чай уже остыл».",
    ],
    "zh": [
        "写一个小女孩在沙漠里种树的故事。",
        "为什么铁会生锈？",
        "给出十条保护眼睛的建议。",
        "列举十二种常见的花。",
        "用 JSON 写出一家书店的库存。",
        "用表格比较四个城市的人口和气候。",
        "计算 1 到 7 的阶乘，写出每一步。",
        "写一首关于小火车的童谣。",
        "请把“一路平安”抄写五遍。",
        "写一段乘客和出租车司机的对话。",
    ],
    "ja": [
        "空を飛びたいペンギンの物語を書いてください。",
        "テントの張り方を説明してください。",
        "魚の名前を思いつくだけ挙げてください。",
        "四つの楽器の名前と値段をJSONで書いてください。",
        "100から7ずつ引いた数を順に書いてください。",
        "運動会の応援歌を作ってください。",
        "「いただきます」を五回繰り返してください。",
        "Pythonで文字列を逆順にする関数を書いて、解説してください。",
        "取引先に事務所の移転を知らせるメールを書いてください。",
    ],
    "th": [
        "เล่านิทานเรื่องแมวกับดวงจันทร์",
        "วิธีซักผ้าด้วยมือ",
        "บอกชื่อกีฬาสิบชนิด",
        "เขียน JSON ของรถยนต์สามคัน",
        "เขียนเลขคู่ตั้งแต่ 2 ถึง 40",
        "แต่งเพลงเกี่ยวกับภูเขา",
        "เขียนคำว่า โชคดี หกครั้ง",
        "ทำตารางประเทศและเมืองหลวง",
    ],
}

# GPT-2 follows no instructions, so it is given the start of a text.
OPENINGS = {
    "en": [
        "The lift stopped between two floors, and the old man",
        "Geologists drilling beneath the glacier have discovered that",
        "Airline profits dropped in the third quarter because",
        "To repot a houseplant, start by",
        "The year I shared a flat with my cousin was",
        "The Silk Road was a network that",
        '"Somebody has moved the piano," said the inspector.',
        "This package offers a simple interface to",
        "Dear parents,\n\nNext term the school will",
        "The trouble with ambition is",
        "Eleven mistakes that new campers make:\n1.",
        "For the mushroom risotto you need:\n* 300 g of rice\n*",
        "Conference programme\n1. Opening remarks\n2.",
        "The spices sold at the stall include cumin, saffron,",
        "Changelog for 3.0.2\n- Removed",
        "class Inventory:\n    def __init__(self, items):\n",
        "CREATE TABLE patients (\n  id INTEGER,\n",
        '{"recipes": [{"title": "Pancakes", "minutes": 20},',
        "Station, Arrival, Platform\nLeeds, 09:14, 3\n",
        "12 / 2 = 6\n14 / 2 = 7\n",
        "The tide has left the shingle,\nThe gulls have gone to sea,\n",
        "Chorus:\nLeave a light on in the window\n\nNext verse:\n",
        "Reporter: When did you first keep goats?\nFarmer:",
        "Jun 12 23:41:09 mail kernel: link is down\nJun 12 23:41:15",
        "The shadow archer is a unit that can be trained at",
        "Refund policy\n\nTickets may not be exchanged unless",
        "Beyond the cathedral square, the tour continues to",
        "What distinguishes a frog from a toad is",
    ],
    "de": ["Kurz vor Mitternacht klingelte", "Zu einem guten Fahrrad gehört"],
    "es": ["La estación de autobuses queda", "Aquel invierno mi hermano decidió"],
    "fr": ["La gardienne ouvrit la grille et", "Pour réussir une omelette, on doit"],
    "ru": ["На берегу озера стоял", "Польза утренней зарядки заключается в том, что"],
    "zh": ["天刚亮，姐姐就走进了", "值日安排：\n星期一：", "提高写作水平的办法是", "这所大学位于"],
    "ja": [
        "電車を降りたとき、誰かが",
        "注意事項：\n・禁煙\n・",
        "先月から犬を飼っているので",
        "店長は静かに尋ねました。",
    ],
    "th": ["เช้านี้พ่อขับรถไป", "ภูเก็ตเป็นเกาะที่", "ขั้นตอนการสมัครงาน\n1.", "การนอนหลับเพียงพอทำให้"],
}


def requests_by_model() -> dict[str, list[Request]]:
    """Gives the samplers to the prompts in turn, so that every model and language meets several."""
    samplers = cycle(SAMPLERS)

    def requests(prompts: dict[str, list[str]], answers_per_prompt: int) -> list[Request]:
        return [
            Request(language, prompt, next(samplers))
            for language, texts in prompts.items()
            for prompt in texts
            for _ in range(answers_per_prompt)
        ]

    in_latin_script = {
        language: texts for language, texts in INSTRUCTIONS.items() if language in LATIN_SCRIPT
    }
    return {
        "HuggingFaceTB/SmolLM2-135M-Instruct": requests(INSTRUCTIONS, 2),
        "openai-community/gpt2": requests(OPENINGS, 2),
        "google/flan-t5-base": requests(in_latin_script, 1),
        "HuggingFaceTB/SmolLM2-360M-Instruct": requests(INSTRUCTIONS, 1),
    }


def draw(logits: torch.Tensor, answer: list[int], sampler: Sampler) -> int:
    """Draws the next token. The penalties count the answer's tokens, and not the prompt's."""
    logits = logits.to(torch.float32, copy=True)
    used, counts = torch.tensor(answer, dtype=torch.long).unique(return_counts=True)
    scores = logits[used]
    scores = torch.where(scores > 0, scores / sampler.repetition_penalty, scores * sampler.repetition_penalty)
    logits[used] = scores - sampler.frequency_penalty * counts
    if sampler.temperature == 0:
        return int(logits.argmax())
    cumulative = (logits / sampler.temperature).softmax(0).cumsum(0)
    return int(torch.searchsorted(cumulative, torch.rand(()) * cumulative[-1]))


def load(name: str):
    tokenizer = AutoTokenizer.from_pretrained(name)
    if "t5" in name:
        return AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.bfloat16), tokenizer
    tokenizer.padding_side = "left"
    tokenizer.pad_token = tokenizer.eos_token
    # GPT-2's logits lie near -100, where bfloat16 has steps of 0.5.
    dtype = torch.float32 if "gpt2" in name else torch.bfloat16
    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype), tokenizer


def generate(model, tokenizer, batch: list[Request], max_new_tokens: int) -> list[list[int]]:
    """Returns each answer's tokens, with the end token if the model stopped."""
    prompts = [request.prompt for request in batch]
    if tokenizer.chat_template:
        chats = [[{"role": "user", "content": prompt}] for prompt in prompts]
        prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    answers: list[list[int]] = [[] for _ in batch]

    # `generate` has one sampler for a batch, so each row's token is drawn here and left as its only choice.
    def draw_each_row(_tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        only_choices = torch.full_like(logits, -torch.inf)
        for row, (request, answer) in enumerate(zip(batch, answers, strict=True)):
            if tokenizer.eos_token_id not in answer[-1:]:
                answer.append(draw(logits[row], answer, request.sampler))
            only_choices[row, answer[-1]] = 0
        return only_choices

    model.generate(
        **tokenizer(prompts, padding=True, return_tensors="pt"),
        max_new_tokens=max_new_tokens,
        do_sample=False,
        logits_processor=[draw_each_row],
        pad_token_id=tokenizer.pad_token_id,
    )
    return answers


def answers_of(name: str, requests: list[Request], max_new_tokens: int) -> Iterator[dict]:
    model, tokenizer = load(name)
    for start in range(0, len(requests), BATCH_SIZE):
        batch = requests[start : start + BATCH_SIZE]
        for request, tokens in zip(batch, generate(model, tokenizer, batch, max_new_tokens), strict=True):
            yield {
                "language": request.language,
                "prompt": request.prompt,
                "setting": request.sampler.name,
                "model": name.split("/")[1],
                "max_new_tokens": max_new_tokens,
                "text": tokenizer.decode(tokens, skip_special_tokens=True),
                "n_tokens": len(tokens),
                "finish_reason": "stop" if tokens[-1] == tokenizer.eos_token_id else "length",
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("answers", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with arguments.answers.open("x", encoding="utf-8", buffering=1) as file:
        for name, requests in requests_by_model().items():
            torch.manual_seed(SEED)
            for answer in answers_of(name, requests, MAX_NEW_TOKENS):
                file.write(json.dumps(answer, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
