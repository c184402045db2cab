"""Texts that stress a tokenizer, small tokenizers trained on them, and `ingot tokenize` in batches."""

import functools
import json
import random

import gguf
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from support.program import ingot_json

PROSE = [
    "The furnace wasn't ready, so they'd poured 3,333 ingots by hand. I'M SURE IT'S TRUE; we've paid $1234567.89!",
    "  Two spaces lead,  two  divide, and three trail.   ",
    "First line\r\nsecond line\n\n\nthird\t\tline \n \n",
    "“Well—perhaps,” she said… (It cost ½ of €20, or 10² ¢.) See https://example.com/a/b?c=d&e=F#g",
]
CODE = [
    'def area(r: float) -> float:\n    """A circle\'s."""\n\n    return 3.14159 * r**2  # 3333+777\n',
    "for (int i = 0; i < n; ++i) {\n\t\tsum += x[i] << 2; // camelCaseHTTPName, snake_case, `ticks`\n}\n/* end */\n",
    '{"key": [1, 22, 333, 4444], "path": "C:\\\\temp/x", "html": "<div class=\'a\'></div>"}',
]
SCRIPTS = [
    "Größere Öfen schmelzen Erz. Ça coûte très cher, señor. İstanbul'da ılık. Tiếng Việt có dấu.",
    "Плавильная печь ГОРИТ. ΟΔΟΣ και χάλυβας. Հայերեն ქართული",
    "炉子里有３块金属，价格是123元。溶鉱炉でインゴットを作ります。ｶﾞﾗｽ 용광로에서 금속을 녹인다.",
    "الفُرْن ساخن جدًا ١٢٣٤. הכבשן חם מאוד. भट्ठी बहुत गरम है। เตาหลอมร้อนมาก உலை சூடாக",
    "🦙 👩‍👩‍👧 🇳🇿 ❤️ ﬁne Ⅻ ① ＡＢＣ 𝒳 e\u0301 a\u0323\u0302 a\u0302\u0323 \u1112\u1161\u11ab",
]
EDGES = [
    "",
    " ",
    "  ",
    "\n",
    " a",
    "a ",
    "▁",
    "a▁ b",
    "\ufeffmark",
    "a\x00b\x04\x7f",
    "a\u00a0\u180e\u2028\u3000\x85 b",
    "x" * 101,
]


def shuffled_texts(count=150):
    """Scraps of the texts above, joined at random so that unlike characters meet."""
    chance = random.Random(3)
    sources = [text for text in PROSE + CODE + SCRIPTS + EDGES if text]

    def scrap():
        source = chance.choice(sources)
        start = chance.randrange(len(source))
        return source[start : start + chance.randint(1, 7)]

    return ["".join(scrap() for _ in range(chance.randint(1, 20))) for _ in range(count)]


TEXTS = PROSE + CODE + SCRIPTS + EDGES + shuffled_texts()
# Without the last two scripts, so that some characters are unknown.
TRAINING = (PROSE + CODE + SCRIPTS[:3]) * 3


def tokenize(model, inputs, *flags):
    return ingot_json("tokenize", model, "--batch", "--file", "/dev/stdin", *flags, stdin=json.dumps(inputs).encode())


def assert_each_equal(actual, expected, inputs):
    for ours, theirs, given in zip(actual, expected, inputs, strict=True):
        assert ours == theirs, repr(given)[:300]


@functools.lru_cache(maxsize=1)
def load(folder):
    """The `tokenizers` package's reading of a folder, as Transformers uses it."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


@functools.cache
def byte_level_model():
    """Trained without splitting words, so that its merges cross any boundary that a pre-tokenizer misses."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=2500, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(TEXTS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def train_sentencepiece(folder, **options):
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TRAINING),
            model_writer=file,
            **{"vocab_size": 800, "hard_vocab_limit": False, "num_threads": 1, "minloglevel": 2, **options},
        )
    return sentencepiece.SentencePieceProcessor(model_file=str(folder / "tokenizer.model"))


def write_vocabulary_gguf(path, architecture="llama", **keys):
    """Each of `keys` goes under `tokenizer.ggml.`."""
    writer = gguf.GGUFWriter(path, architecture)
    adders = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}
    for name, value in keys.items():
        adders.get(type(value), writer.add_array)(f"tokenizer.ggml.{name}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path
