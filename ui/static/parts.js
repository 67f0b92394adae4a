// Small parts that several screens share.
import { link } from "./route.js";

const now = Vue.ref(Date.now());
setInterval(() => (now.value = Date.now()), 1000);

export function isNumeric(value) {
  return typeof value === "number" || (typeof value === "string" && /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(value));
}

// A number in four digits, unless it is whole. Text stays as it is.
export function short(value) {
  if (!isNumeric(value) || /^-?\d+$/.test(value)) return value ?? "";
  const number = Number(Number(value).toPrecision(4));
  return number && Math.abs(number) < 1e-4 ? number.toExponential() : String(number);
}

const collator = new Intl.Collator("en", { numeric: true });

function compare(a, b) {
  return isNumeric(a) && isNumeric(b) ? a - b : collator.compare(String(a), String(b));
}

const State = {
  props: ["of"],
  template: `<span class="state" :class="of.tone">{{ of.state }}</span>`,
};

const Age = {
  props: ["time"],
  computed: {
    text() {
      const seconds = Math.max(0, (now.value - Date.parse(this.time)) / 1000);
      const [size, unit] = [[86400, "d"], [3600, "h"], [60, "m"]].find(([n]) => seconds >= 2 * n) ?? [1, "s"];
      return Math.floor(seconds / size) + unit;
    },
  },
  template: `<time :datetime="time" :title="new Date(time).toLocaleString()">{{ text }}</time>`,
};

const JobLink = {
  props: ["of"],
  setup: () => ({ link }),
  template: `<a :href="link({ job: of.address })">{{ of.name }}</a>`,
};

const Progress = {
  props: ["of"],
  template: `
    <span class="progress" :title="of.progress">
      <progress v-if="of.done != null" :value="of.done" :class="of.tone" aria-label="Progress" />
      <span>{{ of.progress }}</span>
    </span>`,
};

const Spark = {
  props: ["values"],
  computed: {
    points() {
      const low = Math.min(...this.values), span = Math.max(...this.values) - low || 1;
      const last = this.values.length - 1;
      return this.values.map((y, x) => `${1 + (46 * x) / last},${15 - (14 * (y - low)) / span}`).join(" ");
    },
  },
  template: `<svg class="spark" viewBox="0 0 48 16" aria-hidden="true"><polyline v-if="values.length > 1" :points /></svg>`,
};

const Notice = {
  props: ["title"],
  template: `<div class="notice" role="status"><h2>{{ title }}</h2><p><slot /></p></div>`,
};

// A table that draws one page of its rows, so that its length costs nothing.
// A column has a `title`, and may have a `value` to sort by, a `class`, and a `slot` that draws it.
// `sort` is a column's title, after a minus if the order is reversed.
const Grid = {
  props: { label: String, columns: Array, rows: Array, sort: String, size: { default: 100 } },
  emits: ["update:sort"],
  data() {
    return { page: 0, order: this.sort ?? "" };
  },
  watch: {
    sort(given) {
      this.order = given ?? "";
    },
  },
  computed: {
    sorted() {
      const column = this.columns.find((each) => this.direction(each));
      if (!column) return this.rows;
      const sign = this.direction(column) === "ascending" ? 1 : -1;
      const pairs = this.rows.map((row) => [column.value(row), row]);
      // Rows that lack the value come last in both directions.
      pairs.sort(([a], [b]) => (a == null) - (b == null) || sign * compare(a, b));
      return pairs.map(([, row]) => row);
    },
    first() {
      return Math.min(this.page, Math.ceil(this.rows.length / this.size) - 1) * this.size;
    },
  },
  methods: {
    short,
    direction({ title }) {
      return this.order === title ? "ascending" : this.order === `-${title}` ? "descending" : null;
    },
    sortBy({ title }) {
      this.order = this.order === title ? `-${title}` : title;
      this.page = 0;
      this.$emit("update:sort", this.order);
    },
  },
  template: `
    <div class="grid" tabindex="0" role="region" :aria-label="label">
      <table :aria-label="label">
        <thead><tr>
          <th v-for="column in columns" :class="column.class" :aria-sort="direction(column)">
            <button v-if="column.value" @click="sortBy(column)">{{ column.title }}</button>
            <template v-else>{{ column.title }}</template>
          </th>
        </tr></thead>
        <tbody>
          <tr v-for="(row, place) in sorted.slice(first, first + size)" :key="row.address ?? place">
            <td v-for="column in columns" :class="column.class">
              <slot :name="column.slot ?? 'cell'" :row :value="column.value?.(row)">{{ short(column.value(row)) }}</slot>
            </td>
          </tr>
        </tbody>
      </table>
    </div>
    <div v-if="rows.length > size" class="pager">
      {{ (first + 1).toLocaleString() }} to {{ Math.min(first + size, rows.length).toLocaleString() }}
      of {{ rows.length.toLocaleString() }}
      <button :disabled="!first" @click="page = first / size - 1">Previous</button>
      <button :disabled="first + size >= rows.length" @click="page = first / size + 1">Next</button>
    </div>`,
};

// One of the tables in a summary.
const Facts = {
  props: ["table"],
  setup: () => ({ short }),
  computed: {
    columns() {
      const { rows } = this.table;
      return [...new Set(rows.flatMap(Object.keys))].map((title) => ({
        title,
        value: (row) => row[title],
        class: rows.some((row) => typeof row[title] === "number" || /^[\d.]+%$/.test(row[title])) ? "number" : "wraps",
      }));
    },
  },
  template: `
    <section class="card">
      <h2>{{ table.title }}</h2>
      <Grid v-if="table.rows.length" :label="table.title" :columns :rows="table.rows" :size="12">
        <template #cell="{ value }">
          <span v-if="typeof value === 'boolean'" class="state" :class="value ? 'good' : 'idle'">{{ value ? "yes" : "no" }}</span>
          <template v-else>{{ typeof value === "number" ? short(value) : value }}</template>
        </template>
      </Grid>
      <p v-else class="muted">There are none yet.</p>
    </section>`,
};

export const parts = { Age, Facts, Grid, JobLink, Notice, Progress, Spark, State };
