import { GONE, sleep } from "./forms.js";

// Wait until the server can send a video. It gives up a copy that nobody asks about.
export async function prepared(query, tell = () => true) {
  for (;;) {
    const response = await fetch(`player?${query}`).catch(() => null);
    const state = response?.ok ? await response.json() : { done: true, error: GONE };
    if (!tell(state) || state.done) return state;
    await sleep(0.2);
  }
}

export class Player {
  constructor(frame) {
    this.video = frame.querySelector("video");
    this.note = frame.querySelector("p");
    // A file that this browser turns out not to play is replaced by a copy.
    this.video.addEventListener("error", () => {
      if (!this.query.endsWith("&copy")) this.load(this.code, "&copy", this.video.currentTime);
      else this.note.textContent ||= "This browser cannot play the video.";
    });
    this.load(frame.dataset.video);
  }

  load(code, copy = "", from = 0) {
    const query = (this.query = `id=${code}${copy}`);
    this.code = code;
    this.video.src = `media?${query}`;
    this.video.currentTime = from;
    this.ready = prepared(query, (state) => {
      if (query !== this.query) return false;
      this.fps = state.fps;
      const copying = state.share ? `Making a copy that the browser can play: ${Math.round(100 * state.share)}%` : "";
      this.note.textContent = state.done ? state.error : copying;
      return true;
    });
  }

  play(code = this.code, from = undefined) {
    if (code !== this.code) this.load(code);
    const start = () => {
      this.video.onloadedmetadata = null;
      if (code !== this.code) return;
      if (from !== undefined) this.video.currentTime = from;
      this.video.play().catch(() => {}); // a pause or another video may come first
    };
    // A moment is sought before anything plays, and that takes the video's header.
    if (from === undefined || this.video.readyState) start();
    else this.video.onloadedmetadata = start;
  }

  toggle() {
    if (this.video.paused) this.play();
    else this.video.pause();
  }

  step(frames) {
    this.video.pause();
    // The middle of a frame is safe from rounding.
    const frame = Math.floor(this.video.currentTime * this.fps + 0.01) + frames;
    if (this.fps) this.video.currentTime = Math.max(frame + 0.5, 0) / this.fps;
  }
}
