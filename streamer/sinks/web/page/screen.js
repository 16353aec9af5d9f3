// A stream's picture, as one of its flows sees it.

import { el, put } from "./elements.js";

const NOTICES = {
  offline: "Offline",
  stopped: "Stopped",
  finished: "Finished",
  starting: "Connecting",
};

export class Screen {
  notice = el("div.notice");
  seen = el("div.chips");

  constructor(views) {
    this.picture = el("img", { alt: `The latest picture from ${views[0].stream}` });
    const screen = el("div.screen", this.picture, this.notice);
    this.picture.onclick = () =>
      document.fullscreenElement ? document.exitFullscreen() : screen.requestFullscreen?.();
    this.tabs = views.map((view) => {
      const tab = el("button", view.flow === view.stream ? "plain" : view.flow);
      tab.onclick = () => this.choose(view, tab);
      return tab;
    });
    this.choose(views.at(-1), this.tabs.at(-1));
    const tabs =
      views.length > 1 && el("div.tabs", { role: "group", "aria-label": "Flow" }, this.tabs);
    this.element = el("div", screen, el("div.caption", this.seen, tabs));
  }

  choose(view, chosen) {
    this.view = view;
    for (const tab of this.tabs) tab.setAttribute("aria-pressed", tab === chosen);
  }

  show({ jpeg, size, detections }) {
    this.picture.src = `data:image/jpeg;base64,${jpeg}`;
    this.update(this.state);
    const counts = new Map();
    for (const { label } of detections ?? []) counts.set(label, (counts.get(label) ?? 0) + 1);
    const chips = [...counts]
      .sort()
      .map(([label, n]) => el("span.chip", `${label} `, el("b", `× ${n}`)));
    const plain = detections ? "Nothing detected" : size.join(" × ");
    put(this.seen, chips.length ? chips : el("span.quiet", plain));
  }

  update(state) {
    this.state = state;
    put(this.notice, NOTICES[state] ?? (this.picture.src ? "" : "Waiting for a picture"));
  }
}
