// The chat page: a conversation, in OpenAI's shapes, with whatever connection.js reaches.
import { complete, connect } from "./connection.js";
import { element, renderMarkdown } from "./markdown.js";

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
let messages = [];
let attached = []; // the data URLs of the next message's images
let answering = null; // the AbortController of the answer in progress

// Follows the conversation's end, unless the reader has scrolled away from it.
function following(change) {
  const { scrollHeight, scrollTop, clientHeight } = ui.scroller;
  change();
  if (scrollHeight - scrollTop - clientHeight < 60) ui.scroller.scrollTop = ui.scroller.scrollHeight;
}

class Answer {
  message = { role: "assistant", content: "", reasoning_content: "" };
  #summary = element("summary");
  #thoughts = element("div");
  #reasoning = element("details", [this.#summary, this.#thoughts], { className: "reasoning", hidden: true });
  #text = element("div", [], { className: "answer" });
  #status = element("p", ["Reading…"], { className: "status" });
  #frame = 0;
  node = element("article", [this.#reasoning, this.#text, this.#status]);

  add({ content = "", reasoning_content = "" }) {
    this.message.content += content;
    this.message.reasoning_content += reasoning_content;
    if (content || reasoning_content) this.#frame ||= requestAnimationFrame(() => this.draw("Writing…"));
  }

  draw(status) {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { content, reasoning_content } = this.message;
    following(() => {
      this.#reasoning.hidden = !reasoning_content;
      this.#summary.textContent = content || !answering ? "Reasoning" : "Reasoning…";
      this.#thoughts.textContent = reasoning_content;
      this.#text.replaceChildren(...renderMarkdown(content));
      this.#status.textContent = status;
    });
  }
}

// Returns what to say under the answer.
async function receive(answer, history, signal) {
  const request = { model: ui.model.value, messages: history, stream: true, stream_options: { include_usage: true } };
  const notes = [];
  for await (const { error, choices, usage, timings } of await complete(request, signal)) {
    if (error) throw new Error(error.message);
    if (choices[0]) answer.add(choices[0].delta);
    if (choices[0]?.finish_reason === "length") notes.push("The context is full");
    if (usage) notes.push(`${usage.completion_tokens} tokens`, `${timings.predicted_per_second.toFixed(1)} tokens/s`);
  }
  return notes.join(" · ");
}

function setAnswering(controller) {
  answering = controller;
  ui.send.hidden = Boolean(controller);
  ui.stop.hidden = !controller;
}

function thumbnail(src) {
  return element("img", [], { src, alt: "Your image" });
}

function setAttached(urls) {
  attached = urls;
  const removable = (url, index) => {
    const onclick = () => setAttached(attached.toSpliced(index, 1));
    return element("button", [thumbnail(url)], { type: "button", title: "Remove this image", onclick });
  };
  ui.attached.replaceChildren(...urls.map(removable));
}

async function attach(files) {
  for (const file of files) {
    if (file.type !== "image/png" && file.type !== "image/jpeg") {
      ui.notice.textContent = `${file.name} is not a PNG or a JPEG.`;
      continue;
    }
    const reader = new FileReader();
    await new Promise((onloadend) => Object.assign(reader, { onloadend }).readAsDataURL(file));
    if (reader.error) ui.notice.textContent = `${file.name} could not be read.`;
    else setAttached([...attached, reader.result]);
  }
}

async function ask(text, images) {
  const parts = [...images.map((url) => ({ type: "image_url", image_url: { url } })), { type: "text", text }];
  const history = messages; // "New chat" replaces the list, and this turn stays with the old one
  const question = element("div", [...images.map(thumbnail), text], { className: "user" });
  const answer = new Answer();
  history.push({ role: "user", content: images.length ? parts : text });
  ui.turns.append(question, answer.node);
  ui.scroller.scrollTop = ui.scroller.scrollHeight;
  ui.notice.textContent = ui.message.value = "";
  setAttached([]);
  setAnswering(new AbortController());
  let status = "Stopped";
  try {
    status = await receive(answer, history, answering.signal);
  } catch (error) {
    if (!answering.signal.aborted) ui.notice.textContent = error.message;
  }
  setAnswering(null);
  answer.draw(status);
  if (status !== "Stopped" || answer.message.content || answer.message.reasoning_content) {
    history.push(answer.message);
  } else if (history === messages) {
    // Nothing came of it, so the question goes back to be put right.
    history.pop();
    question.remove();
    answer.node.remove();
    ui.message.value ||= text;
    setAttached([...images, ...attached]);
  }
}

ui.composer.onsubmit = (event) => {
  event.preventDefault();
  if (!answering && (ui.message.value.trim() || attached.length)) ask(ui.message.value, attached);
};
// Cells that are copied from a spreadsheet come as text and as a picture, and the text is what was meant.
document.onpaste = ({ clipboardData }) => clipboardData.types.includes("text/plain") || attach([...clipboardData.files]);
document.ondragover = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.ondrop = (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  attach([...event.dataTransfer.files]);
};
// A touch keyboard has no Shift-Enter, so there Enter begins a line.
ui.message.onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  ui.composer.requestSubmit();
};
ui.stop.onclick = () => answering?.abort();
ui.clear.onclick = () => {
  messages = [];
  answering?.abort();
  setAttached([]);
  ui.turns.replaceChildren();
  ui.notice.textContent = "";
  ui.message.focus();
};
connect();
