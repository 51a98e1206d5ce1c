"""Generates real answers of three model families, to be labelled by reading and to score loop detection on.

python tests/benchmarks/loop_answers.py {tuning,held_out} ANSWERS.jsonl

Every answer is written, without labels. The halves share no prompt. The draws are seeded, but another
CPU may round bfloat16 differently and so give other answers.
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
SEEDS = {"tuning": 1, "held_out": 3}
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
    "tuning": {
        "en": [
            "Tell a long story about a beekeeper who moves to the city.",
            "Explain in detail how a bicycle's gears work.",
            "List thirty things that one can find in a garage.",
            "Give twenty tips for sleeping better.",
            "Write a Python function that maps each month's number to its name with if and elif.",
            "Write SQL that creates a table of orders and inserts eight rows.",
            "Give a JSON array of six cities, each with name, country and population.",
            "Make a Markdown table that converts 0 to 100 Celsius to Fahrenheit in steps of 10.",
            "A train goes 84 km in 70 minutes. How far does it go in 3 hours? Reason step by step.",
            "Write the first fifteen powers of two, one on each line.",
            "Write a poem in which every line begins with 'I remember'.",
            "Write a work song for miners with a refrain.",
            "Write 'I will not be late again' eight times.",
            "Conjugate the verb 'to walk' in six tenses, for every person.",
            "Write an interview between a reporter and a retired astronaut.",
            "Tell a long story about a night guard in a museum of maps.",
            "Describe the history of paper at length.",
            "What are the pros and cons of living on a boat?",
            "Suggest forty names for a bakery.",
            "List twenty-five questions to ask before renting a flat.",
            "Name all the sports that you can think of.",
            "Write a JavaScript switch statement that gives the text of ten HTTP status codes.",
            "Write CSS for headings h1 to h6, each with its own size and margin.",
            "Write a Docker Compose file with four services.",
            "Give a JSON array of seven chemical elements with symbol, name and atomic number.",
            "Write twelve rows of CSV with the columns date, product and quantity.",
            "Make a Markdown truth table of A and B or C.",
            "Find the greatest common divisor of 1071 and 462, showing every step.",
            "I save 35 euros a week. Show my total after each of twelve weeks.",
            "Write a villanelle about a harbour.",
            "Write a counting song for children about five little frogs.",
            "Repeat the sentence 'The gate must stay closed' six times.",
            "Count down from 30 to 1, then say 'lift-off'.",
            "Write a four-week training plan for a new runner, day by day.",
            "Write a quarrel between two brothers about a borrowed ladder.",
        ],
        "de": [
            "Beschreibe ausführlich einen Tag auf dem Wochenmarkt.",
            "Nenne zwanzig Dinge, die in einen Koffer gehören.",
            "Schreibe ein Gedicht über einen alten Bahnhof.",
            "Erkläre ausführlich, wie eine Schleuse funktioniert.",
            "Gib fünfzehn Ratschläge für einen Umzug.",
            "Konjugiere das Verb „spielen“ in vier Zeitformen.",
            "Schreibe ein Geburtstagslied für einen Hund.",
        ],
        "es": [
            "Explica con detalle cómo se forma un volcán.",
            "Haz un horario semanal de estudio en una tabla.",
            "Repite cinco veces la frase «mañana será otro día».",
            "Narra el viaje de una botella por el océano.",
            "Escribe veinte frases útiles para un turista.",
            "Devuelve un JSON con cinco asignaturas y sus notas.",
            "¿Cuánto es el 15 % de 240? Explícalo paso a paso.",
        ],
        "fr": [
            "Raconte une longue histoire sur un boulanger insomniaque.",
            "Donne quinze idées de cadeaux.",
            "Donne en JSON quatre fromages avec leur région.",
            "Explique pourquoi les feuilles tombent en automne.",
            "Fais un tableau de six peintres avec leur siècle.",
            "Écris un poème sur un jardin abandonné.",
            "Écris quatre fois « je dois ranger ma chambre ».",
        ],
        "ru": [
            "Опиши подробно поездку на поезде через Сибирь.",
            "Дай десять советов начинающему водителю.",
            "Сколько будет 17 умножить на 23? Реши по шагам.",
            "Сочини стихи о старом мосте.",
            "Расскажи о жизни смотрителя маяка.",
            "Назови двадцать предметов школьного класса.",
            "Объясни, как работает холодильник.",
            "Выведи в JSON четыре товара с ценой.",
            "Повтори четыре раза фразу «тише едешь, дальше будешь».",
        ],
        "zh": [
            "讲一个关于老木匠和徒弟的故事。",
            "请解释电池是怎样工作的。",
            "列出十五种厨房用具。",
            "用 JSON 写出四种饮料的名称和价格。",
            "用表格列出一周七天的天气。",
            "小明有 48 个苹果，平均分给 6 个人，每人几个？请写出步骤。",
            "把“好好学习”写五遍。",
            "写一个判断闰年的 Python 函数，并加上中文注释。",
            "描写一次夜晚的火车旅行。",
            "为什么大海会有潮汐？",
            "给出十条节约用水的建议。",
            "说出十二生肖的名字。",
            "用 JSON 描述一家餐厅的菜单。",
            "用表格比较三种交通工具的速度和价格。",
            "计算 1 加到 10，每一步都写出来。",
            "写一首关于故乡的歌词。",
            "请把“注意安全”重复六次。",
            "写一段顾客和理发师的对话。",
        ],
        "ja": [
            "雨の日の図書館についての物語を書いてください。",
            "地震はなぜ起こるのですか。",
            "日本の料理を十個挙げてください。",
            "三人の社員の名前と部署をJSONで書いてください。",
            "桜についての詩を書いてください。",
            "「ありがとう」を五回書いてください。",
            "一月から十二月までの日数を表にしてください。",
            "山小屋に住む猫の話を書いてください。",
            "味噌汁の作り方を教えてください。",
            "都道府県をできるだけ多く挙げてください。",
            "四つの駅の名前と路線をJSONで出力してください。",
            "九九の九の段を書いてください。",
            "夏祭りの歌を作ってください。",
            "「おはよう」を四回繰り返してください。",
            "PythonでFizzBuzzを書いて、説明してください。",
            "会議の日程変更をお願いするメールを書いてください。",
        ],
        "th": [
            "เล่านิทานเรื่องช้างกับมด",
            "บอกชื่อผลไม้ไทยสิบชนิด",
            "ทำไมน้ำแข็งจึงลอยน้ำ",
            "เขียนสูตรคูณแม่ 8",
            "แต่งกลอนเกี่ยวกับแม่น้ำ",
            "เล่าเรื่องชาวนากับควาย",
            "วิธีทำผัดไทย",
            "บอกชื่อจังหวัดสิบจังหวัด",
            "เขียน JSON ของสัตว์สามชนิด",
            "นับเลข 1 ถึง 25",
            "แต่งเพลงเกี่ยวกับฝน",
            "เขียนคำว่า สวัสดี ห้าครั้ง",
            "ทำตารางวันและสีประจำวัน",
        ],
    },
    "held_out": {
        "en": [
            "Tell a long story about a ferry pilot who is afraid of fog.",
            "Describe at length how glass has been made through the ages.",
            "What speaks for and against keeping chickens in a town?",
            "Suggest thirty-five titles for a detective novel.",
            "List twenty checks to make before buying a used car.",
            "Name as many musical instruments as you can.",
            "Write a Java class Book with five fields, each with a getter and a setter.",
            "Write an HTML form with eight labelled input fields.",
            "Write an nginx configuration with three virtual hosts.",
            "Give a JSON array of the eight planets with name, position and number of moons.",
            "Write ten rows of CSV with the columns student, subject and grade.",
            "Make a Markdown table of the numbers 0 to 15 in decimal, binary and hexadecimal.",
            "Break 3960 into prime factors, showing every division.",
            "A tank holds 500 litres and loses 40 a day. Show what is left on each of ten days.",
            "Write a ballad about a lost glove in which each stanza ends with the same line.",
            "Write a lullaby with a chorus about a sleepy owl.",
            "Say 'Mind the wet paint' seven times.",
            "List the odd numbers from 1 to 59, then say 'done'.",
            "Write a two-week dinner plan for a family, day by day.",
            "Write a phone call between a tenant and a plumber who is late.",
        ],
        "de": [
            "Erkläre ausführlich, wie ein Gewitter entsteht.",
            "Gib zwölf Tipps für ein Vorstellungsgespräch.",
            "Dekliniere „der kleine Baum“ in allen Fällen, in Einzahl und Mehrzahl.",
            "Schreibe ein Lied über einen Schneemann, mit Refrain.",
        ],
        "es": [
            "Narra la primera noche de un panadero en un barco.",
            "Enumera veinte animales de la selva.",
            "Devuelve un JSON con cuatro películas y su año.",
            "Resuelve 3x + 7 = 31 paso a paso.",
        ],
        "fr": [
            "Explique comment se forme un arc-en-ciel.",
            "Fais un tableau de cinq fleuves avec leur longueur.",
            "Écris un poème sur une horloge arrêtée.",
            "Répète cinq fois « la soupe est prête ».",
        ],
        "ru": [
            "Расскажи историю о почтальоне в горной деревне.",
            "Перечисли пятнадцать профессий.",
            "Объясни, почему самолёт летает.",
            "Выведи в JSON три книги с автором и годом.",
            "Напиши пять раз фразу «скоро будет весна».",
        ],
        "zh": [
            "写一个渔夫在暴风雨中回家的故事。",
            "为什么一年有四个季节？",
            "给出十条准备考试的建议。",
            "说出中国的十条河流。",
            "用 JSON 描述一个班级的课程表。",
            "用表格比较四种水果的颜色和味道。",
            "计算 2 的 1 到 8 次方，每一步都写出来。",
            "写一首关于月亮的儿歌。",
            "请把“欢迎光临”说四遍。",
            "写一段医生和病人的对话。",
        ],
        "ja": [
            "海辺の町の時計屋の話を書いてください。",
            "洗濯機の使い方を教えてください。",
            "野菜の名前をできるだけ多く挙げてください。",
            "五つの国の名前と首都をJSONで出力してください。",
            "3の倍数を3から45まで書いてください。",
            "卒業式の歌を作ってください。",
            "「がんばれ」を六回繰り返してください。",
            "Pythonで素数を判定する関数を書いて、説明してください。",
            "商品の発送が遅れたことをお詫びするメールを書いてください。",
        ],
        "th": [
            "เล่าเรื่องเด็กชายกับว่าว",
            "วิธีปลูกต้นมะม่วง",
            "บอกชื่ออาชีพสิบอาชีพ",
            "เขียน JSON ของหนังสือสามเล่ม",
            "นับถอยหลังจาก 20 ถึง 1",
            "แต่งเพลงเกี่ยวกับทะเล",
            "เขียนคำว่า ขอบคุณ สี่ครั้ง",
            "ทำตารางเดือนและฤดูกาล",
        ],
    },
}

# GPT-2 follows no instructions, so it is given the start of a text.
OPENINGS = {
    "tuning": {
        "en": [
            "The old mill had been empty for years when",
            "Scientists studying coral reefs have found that",
            "The town council voted on Tuesday to",
            "To repair a flat tyre, first",
            "What I like most about winter is",
            "The history of the potato begins",
            '"Where have you been?" asked the captain.',
            "In this tutorial we will learn how to",
            "Ten reasons to learn the piano:\n1.",
            "Ingredients for lentil soup:\n- 1 cup of lentils\n-",
            "Table of contents\nChapter 1: The Island\nChapter 2:",
            "The states of the USA are Alabama, Alaska,",
            "def parse_config(path):\n",
            "<ul>\n<li>Home</li>\n<li>",
            '[{"id": 1, "colour": "red"}, {"id": 2,',
            "Year | Visitors\n2001 | 340\n2002 |",
            "2 + 2 = 4\n3 + 3 = 6\n",
            "The wind is in the barley,\nThe moon is on the hill,\n",
            "Q: How do I reset my router?\nA:",
            "The referee stopped the match after",
            "Review: this kettle is",
            "The theory of plate tectonics explains",
            "Nobody in the village remembered who had built the tower, but",
            "A new study of migrating geese suggests",
            "Shares of shipping companies fell on Monday after",
            "Before you paint a wall, you should",
            "My first week as a teacher was",
            "The Bronze Age was a period in which",
            '"Open the door," whispered the cook.',
            "This library provides functions for",
            "Dear customers,\n\nWe are writing to tell you",
            "The meaning of friendship is",
            "Twelve things to do on a rainy day:\n1.",
            "For the apple cake you need:\n* 3 eggs\n*",
            "Track listing\n1. Northern Lights\n2.",
            "The languages of Europe include French, Dutch,",
            "Version 2.4 release notes\n- Fixed",
            "#include <stdio.h>\n\nint main(void) {\n",
            "function validateForm(form) {\n",
            '{"sensors": [{"name": "kitchen", "value": 21},',
            "Team, Won, Lost\nOtters, 12, 3\n",
            "5 x 1 = 5\n5 x 2 = 10\n",
            "O river, slow and silver,\nWhere do you go at night?\n",
            "Chorus:\nRoll the barrel home, boys\n\nVerse 2:\n",
            "Interviewer: How did you start making violins?\nMaker:",
            "[10:02:11] INFO Starting the service\n[10:02:12]",
            "The dragon is a creature that can be found in",
            "Terms of use\n\nBy using this site you agree",
            "Walking north from the harbour, visitors will see",
            "The main difference between a comet and an asteroid is",
        ],
        "de": [
            "Am frühen Morgen ging der Bäcker",
            "Die Stadt liegt an einem Fluss und",
            "Der Zug hatte Verspätung, weil",
            "Für den Garten braucht man",
        ],
        "es": [
            "Había una vez un pueblo donde",
            "La biblioteca de la ciudad tiene",
            "Mi abuela siempre decía que",
        ],
        "fr": [
            "Le musée est ouvert tous les jours sauf",
            "Il pleuvait depuis trois jours quand",
            "Les avantages du vélo sont",
        ],
        "ru": ["Вчера вечером мы пошли", "Наш город известен тем, что", "Чтобы испечь хлеб, нужно"],
        "zh": [
            "今天天气很好，我们",
            "购物清单：\n1. 牛奶\n2.",
            "这本书的主要内容是",
            "很久以前，山里住着",
            "会议议程：\n一、",
            "学习外语最重要的是",
            "这家公司成立于",
        ],
        "ja": [
            "むかしむかし、ある村に",
            "今日の予定：\n1.",
            "このゲームの面白いところは",
            "私の趣味は",
            "駅を出ると、雪が",
            "材料：\n・卵 二個\n・",
            "新しいカメラを買ったので",
            "先生はこう言いました。",
        ],
        "th": [
            "วันนี้อากาศดี",
            "อาหารไทยที่มีชื่อเสียงคือ",
            "กาลครั้งหนึ่งนานมาแล้ว",
            "กรุงเทพเป็นเมืองที่",
            "รายการซื้อของ\n1.",
            "ฉันชอบอ่านหนังสือเพราะ",
        ],
    },
    "held_out": {
        "en": [
            "The last bus had already left when the girl noticed",
            "Researchers who tracked urban foxes report that",
            "The price of wheat rose sharply this week as",
            "To sharpen a kitchen knife, begin by",
            "The summer I worked on a farm was",
            "The Hanseatic League was an alliance that",
            '"That is not my suitcase," said the doctor.',
            "This module contains classes that",
            "Dear neighbours,\n\nAs many of you know,",
            "The real value of patience is",
            "Fifteen ways to save on heating:\n1.",
            "For the potato salad you need:\n* 6 potatoes\n*",
            "Episode list\n1. The Arrival\n2.",
            "The birds of the marsh include herons, coots,",
            "Patch 1.7 changes\n- Added",
            "public class Account {\n    private int balance;\n",
            "SELECT name, price FROM products\nWHERE",
            '{"flights": [{"from": "Oslo", "gate": 4},',
            "Month, Rain, Sun\nJanuary, 78, 41\n",
            "10 - 1 = 9\n10 - 2 = 8\n",
            "The snow lies on the orchard,\nThe lamp is burning low,\n",
            "Refrain:\nCarry me over the mountain\n\nSecond verse:\n",
            "Host: What made you take up climbing?\nGuest:",
            "2019-03-04 08:15:02 WARN Disk almost full\n2019-03-04 08:15:07",
            "The frost amulet is an item that can be obtained by",
            "Warranty\n\nThe manufacturer is not liable for",
            "At the top of the valley, hikers will find",
            "What sets a virus apart from a bacterium is",
        ],
        "de": ["Als das Licht im Saal ausging,", "Ein gutes Frühstück besteht aus"],
        "es": ["El mercado del puerto abre", "Cuando era niño me gustaba"],
        "fr": ["Le facteur frappa deux fois, puis", "Pour apprendre à nager, il faut"],
        "ru": ["Зимой в нашем лесу", "Главная задача учителя состоит в том, что"],
        "zh": ["那天晚上，爷爷打开了", "旅行计划：\n第一天：", "保持健康的方法有", "这座桥建于"],
        "ja": [
            "窓を開けると、遠くから",
            "持ち物：\n・水筒\n・",
            "去年から料理を始めたので",
            "母は笑って答えました。",
        ],
        "th": ["เมื่อวานฉันไปตลาด", "เชียงใหม่มีสถานที่", "สิ่งที่ต้องทำวันนี้\n1.", "การออกกำลังกายช่วยให้"],
    },
}


def requests_by_model(half: str) -> dict[str, list[Request]]:
    """Gives the samplers to the prompts in turn, so that every model and language meets several."""
    samplers = cycle(SAMPLERS)

    def requests(prompts: dict[str, list[str]], answers_per_prompt: int) -> list[Request]:
        return [
            Request(language, prompt, next(samplers))
            for language, texts in prompts.items()
            for prompt in texts
            for _ in range(answers_per_prompt)
        ]

    instructions = INSTRUCTIONS[half]
    in_latin_script = {
        language: texts for language, texts in instructions.items() if language in LATIN_SCRIPT
    }
    return {
        "HuggingFaceTB/SmolLM2-135M-Instruct": requests(instructions, 2),
        "openai-community/gpt2": requests(OPENINGS[half], 2),
        "google/flan-t5-base": requests(in_latin_script, 1),
        "HuggingFaceTB/SmolLM2-360M-Instruct": requests(instructions, 1),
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
    parser.add_argument("half", choices=SEEDS)
    parser.add_argument("answers", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with arguments.answers.open("x", encoding="utf-8", buffering=1) as file:
        for name, requests in requests_by_model(arguments.half).items():
            torch.manual_seed(SEEDS[arguments.half])
            for answer in answers_of(name, requests, MAX_NEW_TOKENS):
                file.write(json.dumps(answer | {"half": arguments.half}, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
