// A stream's level and spectrogram.

import { el, put, surface } from "./elements.js";
import { SPAN_S } from "./timeline.js";

const QUIETEST_DB = -70;
const SILENCE_DB = -100;
const STOPS = [
  [10, 12, 24],
  [36, 32, 104],
  [122, 44, 146],
  [220, 76, 110],
  [252, 158, 74],
  [255, 244, 190],
];

/** The colour for each byte of a column. */
const SHADES = Array.from({ length: 256 }, (_, byte) => {
  const place = (byte / 256) * (STOPS.length - 1);
  const [low, high] = STOPS.slice(Math.floor(place));
  return [...low.map((part, i) => part + (high[i] - part) * (place % 1)), 255];
});

const mels = (hz) => Math.log(1 + hz / 700);

export class Sound {
  moments = [];
  bar = el("span.bar.good");
  level = el("span.quiet", "–");
  canvas = el("canvas.spectrogram", { role: "img", "aria-label": "Spectrogram" });
  element = el(
    "div.sound",
    el("div.level", el("span.quiet", "Level"), this.bar, this.level),
    this.canvas,
  );

  constructor(view) {
    this.view = view;
  }

  add(moments) {
    for (const { at, sound } of moments.filter((moment) => moment.sound)) {
      this.moments.push({ at, bytes: atob(sound.columns) });
      this.latest = sound;
    }
    if (this.latest) this.showLevel(this.latest.level_db);
  }

  update(state) {
    if (state !== "online") this.showLevel(null);
  }

  showLevel(db) {
    this.bar.style.setProperty("--fill", db === null ? 0 : 1 - db / QUIETEST_DB);
    this.bar.className = `bar ${db > -6 ? "warn" : "good"}`;
    const text = db > SILENCE_DB ? `${Math.round(db)} dB`.replace("-", "−") : "silent";
    put(this.level, db === null ? "–" : text);
  }

  draw(timeline) {
    this.moments = timeline.recent(this.moments);
    const { pen, width, height } = surface(this.canvas);
    pen.fillStyle = `rgb(${STOPS[0]})`;
    pen.fillRect(0, 0, width, height);
    if (!this.latest) return;
    pen.imageSmoothingQuality = "high";
    pen.drawImage(this.picture(timeline), 0, 0, width, height);
    const top = this.latest.top_hz;
    for (const hz of [500, 2000, 5000, 12000].filter((hz) => hz < 0.8 * top)) {
      const text = hz < 1000 ? `${hz} Hz` : `${hz / 1000} kHz`;
      const y = height * (1 - mels(hz) / mels(top));
      pen.fillStyle = `rgba(${STOPS[0]}, 0.7)`;
      pen.fillRect(0, y - 8, pen.measureText(text).width + 12, 16);
      pen.fillStyle = "#fffc";
      pen.fillText(text, 7, y + 4);
    }
  }

  /** One pixel for each band of each column. */
  picture(timeline) {
    const { bands, hop_s } = this.latest;
    const image = new ImageData(Math.round(SPAN_S / hop_s), bands);
    for (const { at, bytes } of this.moments) {
      const columns = bytes.length / bands;
      const left = Math.round(timeline.share(at) * image.width) - columns;
      // Rounding can leave one column bare before a block, so its first is drawn there too.
      for (let x = Math.max(0, left - 1); columns && x < left + columns; x++) {
        for (let band = 0; band < bands; band++) {
          const byte = bytes.charCodeAt(Math.max(0, x - left) * bands + band);
          image.data.set(SHADES[byte], 4 * ((bands - 1 - band) * image.width + x));
        }
      }
    }
    const canvas = el("canvas", { width: image.width, height: bands });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }
}
