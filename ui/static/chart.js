// Curves, drawn by Plotly. The style sheet colours the axes, so a change of theme needs no redraw.

const ACCENT = "#4c7ef3";
let loading;

// Plotly is large, so it is loaded only when the first chart appears.
function plotly() {
  loading ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: "plotly.js" });
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  });
  return loading;
}

// Plotly reads a part of HTML in its texts, links included.
function escaped(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

// Each of `series` has a `name` and `points`, and may have a `colour` and be `isFaint`.
export const Chart = {
  props: ["title", "axis", "series"],
  data: () => ({ isLog: false }),
  computed: {
    // Each view from the server is made of new objects, and most of them change no curve.
    content() {
      return JSON.stringify([this.series, this.axis, this.isLog]);
    },
  },
  watch: { content: "draw" },
  mounted() {
    this.sizes = new ResizeObserver(() => this.draw());
    this.sizes.observe(this.$refs.plot);
  },
  beforeUnmount() {
    this.sizes.disconnect();
    window.Plotly?.purge(this.$refs.plot);
  },
  methods: {
    async draw() {
      const Plotly = await plotly(), { plot } = this.$refs;
      if (!plot) return;
      const places = this.series.flatMap(({ points }) => points.map(([x]) => x));
      const isFew = places.every(Number.isInteger) && Math.max(...places) - Math.min(...places) < 10;
      const traces = this.series.map(({ name, points, colour = ACCENT, isFaint }) => ({
        x: points.map(([x]) => x),
        y: points.map(([, y]) => y),
        text: points.map(() => escaped(name)),
        mode: points.length < 16 ? "lines+markers" : "lines",
        line: { color: colour, width: 2 },
        marker: { size: 5 },
        opacity: isFaint ? 0.2 : 1,
        hovertemplate: "%{text}<br>%{y:.5~g} at %{x:.6~g}<extra></extra>",
      }));
      const axis = { zeroline: false, automargin: true, ticklabelstandoff: 6, exponentformat: "SI" };
      Plotly.react(plot, traces, {
        width: plot.clientWidth,
        height: plot.clientHeight,
        margin: { l: 44, r: 16, t: 8, b: 40 },
        paper_bgcolor: "transparent",
        plot_bgcolor: "transparent",
        font: { family: "system-ui, sans-serif", size: 11 },
        showlegend: false,
        // The user's zoom is kept while points arrive.
        uirevision: `log ${this.isLog}`,
        xaxis: { ...axis, showgrid: false, dtick: isFew ? 1 : undefined, title: { text: escaped(this.axis), standoff: 4 } },
        yaxis: { ...axis, type: this.isLog ? "log" : "linear" },
      }, { displayModeBar: false, showTips: false });
    },
  },
  template: `
    <section class="card chart">
      <h2>{{ title }} <button :aria-pressed="isLog" title="Logarithmic scale" @click="isLog = !isLog">log</button></h2>
      <div ref="plot" class="plot" role="img" :aria-label="title + ' by ' + axis" />
    </section>`,
};
