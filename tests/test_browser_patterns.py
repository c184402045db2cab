"""The browser's reading of a tokenizer's pattern, against Oniguruma's. This needs no WebAssembly."""

import pytest
from support.browsers import chromium, file_server
from support.program import ROOT
from support.tokenizing import TEXTS, assert_each_equal
from tokenizers import Regex, pre_tokenizers

PATTERNS = [
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s+(?!\S)|\s+",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s++$|\s",
    r"[!-/:-@\[-`{-~][A-Za-z]+|[\x{4E00}-\x{9FA5}\u3040-ヿ-]+|\x41|[]\\^]",
    r"\s+$|^\w+|\W",
    r"\A.|.\z|\b\h+\b|[\w\d]\B\D",
    r"[\p{L}&&[^\p{Han}]]+|\P{Greek}\p{^Lu}",
    r"[^\p{Cc}\p{L}&&[^\t\n]]|(?<= ) +",
    r" ?[^(\s|[.,!?…。])]+",
    r"(\d{2,})+?|a*?b|e{2}|𝒳|[🦙-🧠]",
]
MATCH = """async ([pattern, texts]) => {
    const { translated, matchBounds } = await import("/regex.js");
    return texts.map((text) => [...matchBounds(translated(pattern), text)]);
}"""


@pytest.fixture(scope="module")
def page():
    with chromium() as browser, file_server(ROOT / "web" / "module") as server:
        page = browser.new_page()
        page.goto(server.url)
        yield page


@pytest.mark.parametrize("pattern", PATTERNS)
def test_matches_have_the_same_bounds(page, pattern):
    keep_matches = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    expected = [
        [len(text[:bound].encode()) for _, bounds in keep_matches.pre_tokenize_str(text) for bound in bounds]
        for text in TEXTS
    ]
    assert any(expected)
    assert_each_equal(page.evaluate(MATCH, [pattern, TEXTS]), expected, TEXTS)


@pytest.mark.parametrize("pattern", ["(?>a)", "(?i)a", r"(a)\1", "[[:alpha:]]", r"\R", "a{,2}", "a{2}?", "(a)++", "[a"])
def test_what_has_no_equal_is_refused(page, pattern):
    with pytest.raises(Exception, match=r"not supported in a browser|Invalid regular expression|ends too soon"):
        page.evaluate(MATCH, [pattern, ["a"]])
