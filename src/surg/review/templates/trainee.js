import { Player } from "./player.js";

const [own, example] = [...document.querySelectorAll(".player")].map((frame) => new Player(frame));
const [attempts, both] = ["select", "#both"].map((name) => document.querySelector(name));

attempts?.addEventListener("change", () => own.load(attempts.value));
for (const moment of document.querySelectorAll(".moment")) {
  moment.addEventListener("click", () => {
    attempts.value = moment.dataset.video;
    own.play(moment.dataset.video, Number(moment.dataset.at));
  });
}
// Each begins where its exercise does.
both?.addEventListener("click", async () => {
  await Promise.all([own.ready, example.ready]);
  own.play(own.code, Number(attempts.selectedOptions[0].dataset.start));
  example.play(example.code, Number(both.dataset.start));
});
