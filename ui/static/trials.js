// The children of a job that differ in their parameters, such as an Experiment's Trials.
import { request } from "./live.js";
import { Parallel } from "./parallel.js";
import { short } from "./parts.js";

const MOST_CHARTS = 6;

// From the accent's blue for the best, through purple, to amber for the worst. Grey has no result.
function colourOf(place, count) {
  return place < count ? `hsl(${(222 + (173 * place) / Math.max(count - 1, 1)) % 360} 64% 58%)` : "#8a919e";
}

export const Trials = {
  components: { Parallel },
  props: { view: Object, isBrief: Boolean },
  data: () => ({ pointed: null, problem: "" }),
  computed: {
    trials() {
      const found = this.view.trials.map((address) => this.view[address]);
      const count = found.filter((each) => each.rank != null).length;
      return found.map((each, at) => ({ ...each, place: at < count ? at + 1 : null, colour: colourOf(at, count) }));
    },
    parameters() {
      return this.columnsOf("parameters");
    },
    metrics() {
      return this.columnsOf("metrics");
    },
    columns() {
      return [
        { title: "Rank", value: (trial) => trial.place, slot: "place", class: "number" },
        { title: "Trial", value: (trial) => trial.name, slot: "name", class: "name" },
        { title: "State", value: (trial) => trial.state, slot: "state" },
        ...this.metrics,
        ...this.parameters,
        { title: "Why", slot: "why", class: "rest muted wide" },
      ];
    },
    charts() {
      // The best is drawn last, so that it lies on top.
      const drawn = this.trials.filter((each) => each.curves).reverse();
      const titles = [...new Set(drawn.toReversed().flatMap((each) => Object.keys(each.curves)))];
      const isCurve = (title) => drawn.some((each) => each.curves[title]?.length > 1);
      return titles.filter(isCurve).slice(0, MOST_CHARTS).map((title) => ({
        title: `${title}, of ${drawn.length < this.trials.length ? `the best ${drawn.length} Trials` : "each Trial"}`,
        axis: drawn[0].axis,
        series: drawn.filter((each) => Object.hasOwn(each.curves, title)).map(({ name, curves, colour }) => (
          { name, points: curves[title], colour, isFaint: this.pointed && this.pointed !== name }
        )),
      }));
    },
  },
  methods: {
    short,
    columnsOf(field) {
      const names = new Set(this.trials.flatMap((each) => Object.keys(each[field])));
      const value = (name) => (trial) => (Object.hasOwn(trial[field], name) ? trial[field][name] : null);
      return [...names].map((title) => ({ title, value: value(title), class: "number" }));
    },
    async download() {
      try {
        const reply = await request("trials.csv", { of: this.view.job.address });
        const href = URL.createObjectURL(await reply.blob());
        Object.assign(document.createElement("a"), { href, download: `${this.view.job.name}.csv` }).click();
        this.problem = "";
      } catch (error) {
        this.problem = error.message;
      }
    },
  },
  template: `
    <div v-if="!isBrief" class="cards">
      <Chart v-for="chart in charts" :key="chart.title" v-bind="chart" />
      <Parallel :trials :columns="[...parameters, ...metrics.slice(0, 1)]" v-model:pointed="pointed" />
    </div>
    <p v-if="problem" class="banner bad" role="alert">{{ problem }}</p>
    <section class="card" @mouseleave="pointed = null" @focusout="pointed = null">
      <h2>Trials <button @click="download">Export as CSV</button></h2>
      <Grid label="Trials" :columns :rows="trials" sort="Rank" :size="isBrief ? 10 : 50">
        <template #place="{ row }">{{ row.place }} <i class="swatch" :style="{ background: row.colour }" /></template>
        <template #name="{ row }"><JobLink :of="row" @mouseenter="pointed = row.name" @focus="pointed = row.name" /></template>
        <template #state="{ row }"><State :of="row" /></template>
        <template #cell="{ value }"><span :title="value">{{ short(value) }}</span></template>
        <template #why="{ row }"><span :title="row.why">{{ row.why }}</span></template>
      </Grid>
    </section>`,
};
