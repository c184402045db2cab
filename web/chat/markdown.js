// The Markdown that models write, as DOM nodes. Text is never parsed as HTML, and images are never fetched.

const MAX_DEPTH = 12;
const FENCE = /^\s*(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^\s*([-*_])(\s*\1){2,}\s*$/;
const QUOTE = /^\s*> ?/;
const ITEM = /^(\s*)(?:[-*+]|(\d{1,9})[.)])\s+/;
const TABLE_RULE = /^[\s|:]*-[\s|:-]*$/;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_~|#])/,
    /(?<ticks>`{1,3})(?<code>.+?)\k<ticks>/,
    /\*\*(?<strong>\S.*?)\*\*(?!\*)/,
    /~~(?<del>\S.*?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_](?:.*?[^\s*_])??)\k<mark>(?![\w*])/,
    /\[(?<label>[^[\]\n]+)\]\((?<url>https?:\/\/[^\s)]+)\)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

export function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function span({ escaped, code, strong, del, em, label, url }) {
  if (escaped) return escaped;
  if (code) return element("code", [code]);
  if (url) return element("a", inline(label), { href: url, target: "_blank", rel: "noopener noreferrer" });
  return element(strong ? "strong" : del ? "del" : "em", inline(strong ?? del ?? em));
}

function inline(text) {
  const nodes = [];
  let done = 0;
  for (const match of text.matchAll(INLINE)) {
    nodes.push(text.slice(done, match.index), span(match.groups));
    done = match.index + match[0].length;
  }
  return [...nodes, text.slice(done)];
}

function takeWhile(lines, belongs) {
  const end = lines.findIndex((line, index) => !belongs(line, index));
  return lines.splice(0, end < 0 ? lines.length : end);
}

const indentOf = (line) => line.search(/\S|$/);
const outdent = (line, most) => line.slice(Math.min(most, indentOf(line)));
const startsTable = (line, next = "") => line.includes("|") && next.includes("|") && TABLE_RULE.test(next);

// A fence that is still open runs to the end, so that code looks like code while it streams.
function codeBlock(lines) {
  const opening = lines.shift();
  const body = takeWhile(lines, (line) => !line.trim().startsWith(opening.match(FENCE)[1]));
  lines.shift();
  return element("pre", [element("code", [body.map((line) => outdent(line, indentOf(opening))).join("\n")])]);
}

function list(lines, depth) {
  const [, indent, start] = lines[0].match(ITEM);
  const items = [];
  for (let match; (match = lines[0]?.match(ITEM)) && !match[2] === !start; ) {
    const first = lines.shift().slice(match[0].length);
    const rest = takeWhile(lines, (line) => !line.trim() || indentOf(line) > indent.length);
    items.push(element("li", blocks([first, ...rest.map((line) => outdent(line, match[0].length))], depth + 1)));
  }
  return start ? element("ol", items, { start: Number(start) }) : element("ul", items);
}

function table(lines) {
  const [head, , ...body] = takeWhile(lines, (line) => line.includes("|"));
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  const row = (tag, line) => element("tr", cells(line).map((cell) => element(tag, inline(cell.trim()))));
  return element("table", [row("th", head), ...body.map((line) => row("td", line))]);
}

function block(lines, depth) {
  const [line, next] = lines;
  if (depth > MAX_DEPTH) return element("p", [lines.splice(0).join("\n")]);
  if (FENCE.test(line)) return codeBlock(lines);
  if (startsTable(line, next)) return table(lines);
  if (RULE.test(line)) {
    lines.shift();
    return element("hr");
  }
  if (HEADING.test(line)) {
    const [, marks, text] = lines.shift().match(HEADING);
    return element(`h${marks.length}`, inline(text));
  }
  if (QUOTE.test(line)) {
    const quoted = takeWhile(lines, (other) => QUOTE.test(other)).map((other) => other.replace(QUOTE, ""));
    return element("blockquote", blocks(quoted, depth + 1));
  }
  if (ITEM.test(line)) return list(lines, depth);
  const interrupts = (other, index) =>
    !other.trim() || startsTable(other, lines[index + 1]) || [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(other));
  return element("p", inline(takeWhile(lines, (other, index) => !interrupts(other, index)).join("\n")));
}

function blocks(lines, depth) {
  const nodes = [];
  while (lines.length) {
    if (lines[0].trim()) nodes.push(block(lines, depth));
    else lines.shift();
  }
  return nodes;
}

export const renderMarkdown = (text) => blocks(text.split(/\r?\n/), 0);
