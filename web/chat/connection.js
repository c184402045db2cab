// The chat page's connection to the server. The static site has another in its place: see web/site.

const ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));

async function call(path, body, signal) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("key") ?? ""}` };
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  ui.unlock.hidden = response.status !== 401;
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read();
    if (done) throw new Error("The connection was lost.");
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

async function listModels() {
  try {
    const { data } = await (await call("v1/models")).json();
    const names = data.filter((model) => model.capabilities.includes("tools")).map((model) => model.id);
    ui.model.replaceChildren(...names.map((name) => new Option(name)));
    ui.notice.textContent = names.length ? "" : "None of this server's models can chat.";
  } catch (error) {
    if (ui.unlock.hidden || sessionStorage.getItem("key")) ui.notice.textContent = error.message;
  }
}

export async function complete(request, signal) {
  return chunks(await call("v1/chat/completions", request, signal));
}

export function connect() {
  ui.unlock.onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("key", ui.key.value);
    listModels();
  };
  listModels();
}
