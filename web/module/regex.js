// Rewrites a tokenizer's pattern, in Oniguruma's dialect, as a RegExp that matches the same. What has no equal is refused.

const WORD = String.raw`\p{Alphabetic}\p{M}\p{Nd}\p{Pc}`;
const BARE_WORD = `[${WORD}²³¹¼-¾]`; // outside a class, \w has these too
/** @type {Record<string, string>} */
const SETS = { s: String.raw`\p{White_Space}`, d: String.raw`\p{Nd}`, h: "0-9A-Fa-f", w: WORD };
/** @type {Record<string, number>} */
const CONTROLS = { a: 7, t: 9, n: 10, v: 11, f: 12, r: 13, e: 27 };
/** @type {Record<string, string>} */
const ANCHORS = {
  "^": String.raw`(?:^|(?<=\n)(?!$))`,
  $: String.raw`(?=\n|$)`,
  "\\A": "^",
  "\\z": "$",
  "\\Z": String.raw`(?=\n?$)`,
  "\\b": `(?:(?<=${BARE_WORD})(?!${BARE_WORD})|(?<!${BARE_WORD})(?=${BARE_WORD}))`,
  "\\B": `(?:(?<=${BARE_WORD})(?=${BARE_WORD})|(?<!${BARE_WORD})(?!${BARE_WORD}))`,
};

/** @param {string} name */
function property(name) {
  for (const spelling of [name, `Script=${name}`]) {
    try {
      return new RegExp(`\\p{${spelling}}`, "v").source;
    } catch {}
  }
  throw new Error(`the property ${name} is not supported in a browser`);
}

class Translator {
  /** @param {string} pattern */
  constructor(pattern) {
    this.rest = pattern;
  }

  /** Takes what `form` matches at the front, if it does. @param {RegExp} form */
  take(form) {
    const found = form.exec(this.rest);
    if (found) this.rest = this.rest.slice(found[0].length);
    return found;
  }

  /** @returns {never} */
  refuse() {
    throw new Error(this.rest ? `${this.rest.slice(0, 8)} is not supported in a browser` : "it ends too soon");
  }

  character() {
    const found =
      this.take(/^\\(?:x\{([\da-fA-F]+)\}|x([0-7][\da-fA-F])|u([\da-fA-F]{4}))/) ??
      this.take(/^(?:\\[atnvfre]|\\?[^\\\w]|\\\\|\w)/u);
    if (!found) this.refuse();
    const [text, digits] = [found[0], found[1] ?? found[2] ?? found[3]];
    const escaped = text.length > 1 && text[0] === "\\";
    const code = digits ? parseInt(digits, 16) : (escaped && CONTROLS[text[1]]) || text.codePointAt(escaped ? 1 : 0);
    return `\\u{${code?.toString(16)}}`;
  }

  /** A class, or an escape that stands for one. @param {boolean} inClass @returns {string | undefined} */
  set(inClass) {
    const letter = this.take(/^\\([sdhw])/i)?.[1];
    if (letter) {
      const lower = letter.toLowerCase();
      return `[${letter === lower ? "" : "^"}${lower === "w" && !inClass ? BARE_WORD : SETS[lower]}]`;
    }
    const named = this.take(/^\\([pP])\{(\^?)([^}]*)\}/);
    if (named) return `[${(named[1] === "P") !== (named[2] === "^") ? "^" : ""}${property(named[3])}]`;
    if (inClass && /^\[:\^?\w+:\]/.test(this.rest)) this.refuse();
    const opening = this.take(/^\[\^?/)?.[0];
    if (!opening) return undefined;
    let members = this.rest[0] === "]" ? this.character() : "";
    while (!this.take(/^\]/)) {
      if (this.take(/^&&/)) members += "]&&[";
      else members += this.set(true) ?? this.character() + (this.take(/^-(?!\]|&&)/) ? `-${this.character()}` : "");
    }
    return `${opening}[${members}]]`;
  }

  /** What matches one character, with its count. JavaScript has no possessive counts, so they look ahead. */
  repeated() {
    const one = this.take(/^\./) ? "[^\\n]" : (this.set(false) ?? this.character());
    const count = this.take(/^[?*+]\+/)?.[0][0];
    if (!count) return one;
    return count === "?" ? `(?:${one}|(?!${one}))` : `${one}${count}(?!${one})`;
  }

  whole() {
    let source = "";
    while (this.rest) {
      const anchor = this.take(/^(?:[$^]|\\[AzZbB])/)?.[0];
      const syntax = anchor
        ? ANCHORS[anchor]
        : this.take(/^(?:\((?:\?(?:<?[=!]|-?i:|:)|(?!\?))|[|)?*+]|\{\d+(?:,\d*)?\}(?![?+]))/)?.[0];
      if (!syntax && /^(?:\(|\{[\d,]+\})/.test(this.rest)) this.refuse();
      source += syntax ?? this.repeated();
    }
    return source;
  }
}

/** @param {string} pattern */
export function translated(pattern) {
  return new RegExp(new Translator(pattern).whole(), "gv");
}

/** @param {string} text @param {number} from @param {number} to */
export function utf8Length(text, from = 0, to = text.length) {
  let bytes = 0;
  for (let at = from; at < to; ++at) {
    const unit = text.charCodeAt(at);
    bytes += unit < 0x80 ? 1 : unit < 0x800 || (unit & 0xf800) === 0xd800 ? 2 : 3;
  }
  return bytes;
}

/** The start and end of each match, in bytes of UTF-8. @param {RegExp} regex @param {string} text */
export function matchBounds(regex, text) {
  const bounds = [];
  let [units, bytes] = [0, 0];
  for (const { 0: match, index } of text.matchAll(regex)) {
    if (!match && bounds.length && index === units) continue; // an empty match where the last one ended
    if (units === text.length) break;
    bounds.push((bytes += utf8Length(text, units, index)), (bytes += utf8Length(match)));
    units = index + match.length;
  }
  return Uint32Array.from(bounds);
}
