// The browser's regular expressions and Unicode tables, for web/wasm/text.cpp.
import { messageOf } from "./errors.js";
import { matchBounds, translated, utf8Length } from "./regex.js";

// In the order of Category, in src/text/unicode_tables.h.
const CATEGORIES = ["Lu", "Ll", "L", "M", "Nd", "Nl", "Pc", "N P S", "Z", "Any"].map(
  (names) => new RegExp(`[${names.replace(/\w+ ?/g, (name) => `\\p{${name.trim()}}`)}]`, "u"),
);
const FORMS = ["NFC", "NFD", "NFKC", "NFKD"];
const TITLE_LETTERS = "ǅǈǋǲᾈᾉᾊᾋᾌᾍᾎᾏᾘᾙᾚᾛᾜᾝᾞᾟᾨᾩᾪᾫᾬᾭᾮᾯᾼῌῼ";

/** @param {string} letter */
function titleCase(letter) {
  if (!/\p{Changes_When_Titlecased}/u.test(letter)) return letter;
  const [first, ...rest] = letter.toUpperCase();
  const own = [...TITLE_LETTERS].find((title) => title.toLowerCase() === letter.toLowerCase());
  return own ?? first + rest.join("").toLowerCase();
}

/** @param {import("./runtime.js").Runtime} runtime */
export function offerText(runtime) {
  /** @type {RegExp[]} */
  const regexes = [];
  const graphemes = new Intl.Segmenter("en", { granularity: "grapheme" });
  runtime.offer({
    compile_regex(address, size) {
      const pattern = runtime.text(address, size);
      try {
        return regexes.push(translated(pattern)) - 1;
      } catch (error) {
        throw new Error(`cannot compile the pattern ${pattern}: ${messageOf(error).split(": ").at(-1)}`);
      }
    },
    match_regex: (regex, address, size) => matchBounds(regexes[regex], runtime.text(address, size)),
    category: (code) => CATEGORIES.findIndex((category) => category.test(String.fromCodePoint(code))),
    lowercase: (code) => String.fromCodePoint(code).toLowerCase().codePointAt(0),
    raised: (code, title) => (title ? titleCase(String.fromCodePoint(code)) : String.fromCodePoint(code).toUpperCase()),
    normal_form: (address, size, form) => runtime.text(address, size).normalize(FORMS[form]),
    grapheme: (address, size) =>
      utf8Length(graphemes.segment(runtime.text(address, size)).containing(0)?.segment ?? ""),
  });
}
