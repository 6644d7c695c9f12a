import { Player, prepared } from "./player.js";

const SPEEDS = [0.25, 0.5, 1, 1.5, 2, 3, 4];
const JUMP = 5; // seconds

const player = new Player(document.querySelector(".player"));
const { video } = player;
const [form, timeline, next] = ["form", "#timeline", "#next"].map((name) => document.querySelector(name));
const scores = [...document.querySelectorAll("fieldset")];
const changed = () => form.dispatchEvent(new Event("input"));

function showTime() {
  const share = video.currentTime / video.duration || 0;
  for (const line of timeline.querySelectorAll("line")) line.setAttribute("transform", `translate(${share})`);
  for (const mark of ["start", "end"]) {
    const seconds = form?.elements[mark].value;
    timeline.style.setProperty(`--${mark}`, seconds ? `${(100 * seconds) / video.duration}%` : "");
  }
}

async function showTimeline() {
  const { fps } = await player.ready;
  const response = await fetch(`lanes?id=${player.code}&seconds=${video.duration}&fps=${fps}`).catch(() => null);
  if (!response?.ok) return;
  timeline.innerHTML = await response.text();
  for (const lane of timeline.querySelectorAll("svg")) {
    lane.insertAdjacentHTML("beforeend", '<line y1="-0.5" y2="0.5"/>');
    lane.addEventListener("click", (event) => {
      const { left, width } = lane.getBoundingClientRect();
      video.currentTime = (video.duration * (event.clientX - left)) / width;
    });
  }
  showTime();
  if (next) prepared(`id=${next.dataset.video}`);
}

function changeSpeed(steps) {
  const speeds = steps > 0 ? SPEEDS : SPEEDS.toReversed();
  video.playbackRate = speeds.find((speed) => steps * (speed - video.playbackRate) > 0) ?? video.playbackRate;
}

function markTime(name) {
  if (!form) return;
  form.elements[name].value = Math.round(100 * video.currentTime) / 100;
  changed();
}

// A digit goes to the marked score. After the last comes the button that saves.
let place = 0;
function markScore(number) {
  place = number;
  for (const score of scores) score.classList.toggle("marked", score === scores[place]);
}

function choose(wanted, options) {
  markScore(Math.min(Math.max(wanted, 0), scores.length));
  const score = scores[place];
  (score?.querySelector("[type=number]") ?? score ?? form?.querySelector("button.main"))?.focus(options);
}

function give(digit) {
  const grades = [...(scores[place]?.querySelectorAll("[type=radio]") ?? [])];
  const grade = grades.find((one) => one.value % 10 === digit);
  if (!grade) return;
  grade.checked = true;
  changed();
  choose(place + 1);
}

function clear() {
  if (place === scores.length) choose(place - 1);
  for (const grade of scores[place]?.querySelectorAll("[type=radio]") ?? []) grade.checked = false;
  if (form) changed();
}

const KEYS = {
  " ": () => player.toggle(),
  ArrowLeft: () => (video.currentTime -= JUMP),
  ArrowRight: () => (video.currentTime += JUMP),
  ",": () => player.step(-1),
  ".": () => player.step(1),
  s: () => changeSpeed(-1),
  f: () => changeSpeed(1),
  i: () => markTime("start"),
  o: () => markTime("end"),
  x: () => form?.elements.unfinished.click(),
  c: () => form?.elements.comment.focus(),
  n: () => next?.click(),
  ArrowUp: () => choose(place - 1),
  ArrowDown: () => choose(place + 1),
  Backspace: clear,
  Enter: () => form?.requestSubmit(),
};

function actionFor({ key, target, ctrlKey, metaKey, altKey, repeat }) {
  if (key === "Enter" && repeat) return () => {}; // or a held key would confirm, and save the next
  if (key === "Enter" && (ctrlKey || metaKey)) return KEYS.Enter;
  if (ctrlKey || metaKey || altKey) return;
  if (target.matches("textarea, input:not([type=radio], [type=checkbox])")) {
    const isScore = target.closest("fieldset");
    if (key === "Escape") return () => (isScore || scores[place] || form.querySelector("button.main")).focus();
    return isScore && key === "Enter" ? KEYS.ArrowDown : undefined;
  }
  // A control that was reached with Tab keeps its usual keys.
  if (target.matches("input") && (key === " " || key.startsWith("Arrow"))) return;
  if (target.matches("a, button") && key === "Enter") return;
  if (/^\d$/.test(key)) return () => give(Number(key));
  return KEYS[key.length === 1 ? key.toLowerCase() : key];
}

// Before the video's own controls, which would act on the same keys.
addEventListener("keydown", (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}, { capture: true });

for (const button of document.querySelectorAll("button[data-key]")) {
  button.addEventListener("mousedown", (event) => event.preventDefault()); // the focus stays
  button.addEventListener("click", KEYS[button.dataset.key]);
}
for (const [number, score] of scores.entries()) {
  score.addEventListener("focusin", () => markScore(number));
  score.addEventListener("click", (event) => event.detail && event.target.type === "radio" && choose(number + 1));
}
form?.addEventListener("input", showTime);
video.addEventListener("timeupdate", showTime);
video.addEventListener("loadedmetadata", showTimeline);
video.addEventListener("ratechange", () => (document.querySelector("#speed").value = `${video.playbackRate}×`));
choose(0, { preventScroll: true });
player.play();
