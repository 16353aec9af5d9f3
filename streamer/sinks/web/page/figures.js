// The run's latest statistics, and how quickly they have been changing.

const KEPT = 5;

export class Figures {
  reports = [];

  add(report) {
    const recent = this.reports.filter((old) => report.elapsed_s - old.elapsed_s < 2 * KEPT);
    this.reports = [...recent, report].slice(-KEPT);
  }

  /** A member of one of the statistics' lists, such as "queues". */
  of(list, name, stream, report = this.reports.at(-1)) {
    return report[list].find((part) => part.name === name && (!stream || part.stream === stream));
  }

  /** How much a count has grown each second, of late. */
  rate(member, list, name, stream) {
    const [first, last] = [this.reports[0], this.reports.at(-1)];
    const seconds = last.elapsed_s - first.elapsed_s;
    const [before, now] = [first, last].map((report) => this.of(list, name, stream, report));
    return seconds > 0 ? (now[member] - before[member]) / seconds : null;
  }
}
