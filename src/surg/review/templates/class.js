import { GONE, post, showLatest, sleep } from "./forms.js";
import { prepared } from "./player.js";

const [run, stop, bar, summary, log, findings, first] = [
  "#run", "#stop", "progress", "#summary", "#log", "#findings", "#first",
].map((selector) => document.querySelector(selector));

async function followRun(wasRunning = false) {
  const response = await fetch("status").catch(() => null);
  const state = response?.ok ? await response.json() : { running: false, summary: GONE, lines: [] };
  run.disabled = state.running;
  stop.hidden = bar.hidden = !state.running;
  if (state.share) bar.value = state.share;
  else bar.removeAttribute("value");
  if (state.summary) summary.textContent = state.summary;
  log.hidden = !state.lines.length;
  log.open ||= state.running || state.failed;
  log.querySelector("pre").textContent = state.lines.join("\n");
  if (state.running) sleep(0.5).then(() => followRun(true));
  else if (wasRunning && response) showLatest();
}

async function showFindings() {
  const response = await fetch("findings").catch(() => null);
  if (response?.ok) findings.innerHTML = await response.text();
}

run.addEventListener("click", async () => {
  const { error } = await post("run");
  if (error) summary.textContent = error;
  else followRun(true);
});
stop.addEventListener("click", () => post("stop"));
followRun();
showFindings();
if (first) prepared(`id=${first.dataset.video}`);
