// Parallel coordinates: an axis for each column, and a line for each Trial.
// Plotly's own need WebGL, which many remote desktops lack.
import { isNumeric, short } from "./parts.js";
import { go, link } from "./route.js";

const HEIGHT = 240, TOP = 34, BOTTOM = 224, LEFT = 96, RIGHT = 52, GAP = 104, MOST_TICKS = 8;

// Returns where a value lies on the axis, from 0 at the bottom to 1, and the values to label.
function scaleOf(values) {
  const distinct = [...new Set(values)];
  if (!distinct.every(isNumeric)) {
    distinct.sort();
    const ticks = distinct.filter((_, at) => at % Math.ceil(distinct.length / MOST_TICKS) === 0);
    return { ticks, share: (value) => (distinct.indexOf(value) + 0.5) / distinct.length };
  }
  const low = Math.min(...distinct), high = Math.max(...distinct);
  // Values that span powers of ten, as learning rates do, would crowd at a linear axis's foot.
  const [to, from] = low > 0 && high / low >= 100 ? [Math.log, Math.exp] : [Number, Number];
  const span = to(high) - to(low), middle = from(to(low) + span / 2);
  const isWhole = distinct.every((each) => Number.isInteger(Number(each)));
  return {
    ticks: distinct.length ? [...new Set([low, isWhole ? Math.round(middle) : middle, high])] : [],
    share: (value) => (span ? (to(value) - to(low)) / span : 0.5),
  };
}

export const Parallel = {
  props: ["trials", "columns", "pointed"],
  emits: ["update:pointed"],
  data: () => ({ room: 0, HEIGHT, TOP, BOTTOM }),
  mounted() {
    this.sizes = new ResizeObserver(([{ contentRect }]) => (this.room = contentRect.width));
    this.sizes.observe(this.$refs.frame);
  },
  beforeUnmount() {
    this.sizes.disconnect();
  },
  computed: {
    width() {
      return Math.max(this.room, LEFT + RIGHT + GAP * (this.columns.length - 1));
    },
    axes() {
      return this.columns.map(({ title, value }, at) => {
        const { ticks, share } = scaleOf(this.trials.map(value).filter((each) => each != null));
        const x = LEFT + ((this.width - LEFT - RIGHT) * at) / Math.max(this.columns.length - 1, 1);
        return { title, value, ticks, x, y: (each) => BOTTOM - (BOTTOM - TOP) * share(each) };
      });
    },
    lines() {
      return this.trials.toReversed().map((trial) => {
        const known = this.axes.filter(({ value }) => value(trial) != null);
        return { trial, points: known.map(({ x, y, value }) => `${x},${y(value(trial))}`).join(" ") };
      });
    },
  },
  methods: {
    label(value) {
      const text = String(short(value));
      return text.length > 13 ? `${text.slice(0, 12)}…` : text;
    },
    open: (trial) => go(link({ job: trial.address })),
  },
  template: `
    <section class="card parallel">
      <h2>Parameters and result</h2>
      <div ref="frame" class="grid">
        <svg :width :height="HEIGHT" role="img" aria-label="Parallel coordinates" @mouseleave="$emit('update:pointed', null)">
          <polyline v-for="{ trial, points } in lines" :key="trial.address" :points :stroke="trial.colour"
                    :class="{ faint: pointed && pointed !== trial.name, best: trial.place === 1 }"
                    @mouseenter="$emit('update:pointed', trial.name)" @click="open(trial)">
            <title>{{ trial.name }}</title>
          </polyline>
          <g v-for="axis in axes">
            <line :x1="axis.x" :x2="axis.x" :y1="TOP" :y2="BOTTOM" />
            <text :x="axis.x" y="16" class="heading">{{ label(axis.title) }}<title>{{ axis.title }}</title></text>
            <text v-for="tick in axis.ticks" :x="axis.x - 6" :y="axis.y(tick) + 4">{{ label(tick) }}</text>
          </g>
        </svg>
      </div>
    </section>`,
};
