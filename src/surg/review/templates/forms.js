// Forms are sent as JSON, so that a refusal leaves what was typed where it is.

export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));
export const GONE = "surg review does not answer. Is it still running, at this address?";

export async function post(action, values = {}) {
  try {
    const response = await fetch(action, { method: "POST", body: JSON.stringify(values) });
    const isJson = response.headers.get("content-type") === "application/json";
    return isJson ? await response.json() : { error: await response.text() };
  } catch {
    return { error: GONE };
  }
}

const isTick = (field) => ["radio", "checkbox"].includes(field.type);
const valueOf = (field) => (isTick(field) ? field.checked : field.value);
const isChanged = (field) => valueOf(field) !== (isTick(field) ? field.defaultChecked : field.defaultValue);
const fieldsOf = (form) => [...form.elements].filter((field) => field.name);

// Fields named "a[]" or "a[2]" make a list.
function valuesOf(form) {
  const values = {};
  for (const field of fieldsOf(form)) {
    if ("ifChanged" in field.dataset && !isChanged(field)) continue;
    const [, name, place] = field.name.match(/^(\w+)(?:\[(\d*)\])?$/);
    if (place === undefined) values[name] = valueOf(field);
    else if (place === "") (values[name] ??= []).push(field.value);
    else if (field.type !== "radio" || field.checked) (values[name] ??= [])[place] = field.value;
    else (values[name] ??= [])[place] ??= "";
  }
  return values;
}

// What has been typed and not saved is kept in the browser, with the version that it changes.
function keepDraft(form) {
  const name = `surg ${document.body.dataset.study} ${form.dataset.draft}`;
  const fields = fieldsOf(form).filter((field) => field.type !== "hidden" || "kept" in field.dataset);
  const keyOf = (field) =>
    [field.closest("[data-key]")?.dataset.key, field.name, field.type === "radio" && field.value].join();
  const draft = JSON.parse(localStorage.getItem(name)) ?? {};
  for (const field of fields) {
    if (keyOf(field) in draft) field[isTick(field) ? "checked" : "value"] = draft[keyOf(field)];
  }
  form.addEventListener("input", () => {
    const kept = fields.filter((field) => isChanged(field) || field.type === "hidden");
    localStorage.setItem(name, JSON.stringify(Object.fromEntries(kept.map((field) => [keyOf(field), valueOf(field)]))));
  });
  form.addEventListener("saved", () => localStorage.removeItem(name));
}

async function send(form) {
  const button = form.querySelector("button.main");
  const message = form.querySelector(".message");
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  const unreadable = fieldsOf(form).find((field) => field.validity.badInput);
  const { error, fields = {} } = unreadable
    ? { error: `${unreadable.ariaLabel ?? "The date"} is not complete.` }
    : await post(form.getAttribute("action"), valuesOf(form));
  if (error) {
    for (const [name, value] of Object.entries(fields)) form.elements[name].value = value;
    message.textContent = `Not saved. ${error} What you typed is still here.`;
    message.hidden = false;
    message.scrollIntoView({ block: "nearest" });
    button.ariaDisabled = null;
    return;
  }
  form.dispatchEvent(new Event("saved"));
  if (form.dataset.then) location.assign(form.dataset.then);
  else location.reload();
}

for (const form of document.forms) {
  form.autocomplete = "off"; // the browser would restore fields by their places
  if (form.dataset.draft) keepDraft(form);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send(form);
  });
}

let isLeaving = false;
addEventListener("beforeunload", () => (isLeaving = true));

// Load the page again once the server has caught up, unless it is being used.
export async function showLatest() {
  try {
    while ((await (await fetch("status")).json()).updating) await sleep(0.3);
  } catch {
    return;
  }
  const isWatched = [...document.querySelectorAll("video")].some((video) => !video.paused || video.currentTime || video.onloadedmetadata);
  if (!isLeaving && !isWatched && !document.activeElement.matches("input, textarea")) return location.reload();
  const notice = document.querySelector("#updating") ?? document.querySelector("#summary");
  notice.replaceChildren(Object.assign(document.createElement("a"), { href: "", textContent: "Show the latest changes" }));
}

if (document.querySelector("#updating")) showLatest();
// Back would otherwise bring a form that has been saved since.
addEventListener("pageshow", (event) => event.persisted && location.reload());
