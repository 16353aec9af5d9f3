// One clock for a stream's charts. Media time starts again with each file and connection.

export const SPAN_S = 10;
const MOST_MOMENTS = 2000;

export class Timeline {
  now = 0;
  /** For each recent file or connection, what is added to its times. */
  offsets = new Map();
  latest = new Map();

  place({ t, epoch, file }, view) {
    const stretch = `${epoch} ${file}`;
    const last = this.latest.get(view);
    if (last?.stretch === stretch && t < last.t) {
      // The same file has begun again. The other views will follow, and are not to move it twice.
      this.offsets.delete(stretch);
      this.latest.clear();
    }
    if (!this.offsets.has(stretch)) this.offsets.set(stretch, this.now + 0.1 - t);
    if (this.offsets.size > 100) this.offsets.delete(this.offsets.keys().next().value);
    this.latest.set(view, { stretch, t });
    const at = t + this.offsets.get(stretch);
    this.now = Math.max(this.now, at);
    return at;
  }

  /** From 0 at the left of a chart to 1 at its right. */
  share(at) {
    return 1 - (this.now - at) / SPAN_S;
  }

  recent(moments) {
    return moments.filter((moment) => this.share(moment.at) > -0.1).slice(-MOST_MOMENTS);
  }
}
