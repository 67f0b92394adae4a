// The list of all jobs.
import { useView } from "./live.js";
import { short } from "./parts.js";
import { amend, route } from "./route.js";

const FILTERS = { namespace: "Namespace", kind: "Kind", state: "State" };
const COLUMNS = [
  { title: "Name", value: (job) => job.name, slot: "name", class: "name" },
  { title: "Kind", value: (job) => job.kind, class: "muted wide" },
  { title: "Namespace", value: (job) => job.namespace, slot: "text", class: "muted wide" },
  { title: "State", value: (job) => job.state, slot: "state" },
  { title: "Progress", value: (job) => job.done, slot: "progress", class: "rest wide" },
  { title: "Metric", value: (job) => job.value, slot: "metric", class: "wide" },
  { title: "Age", value: (job) => -Date.parse(job.created), slot: "age", class: "number muted" },
];

export const Jobs = {
  props: ["namespace"],
  setup() {
    const view = useView("jobs"), search = Vue.ref();
    const jobs = Vue.computed(() => Object.values(view.value ?? {}));
    const shown = Vue.computed(() => {
      const words = (route.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
      const chosen = Object.keys(FILTERS).filter((key) => route[key]);
      const has = (job, word) => `${job.address} ${job.state} ${job.why}`.toLowerCase().includes(word);
      return jobs.value.filter(
        (job) => chosen.every((key) => job[key] === route[key]) && words.every((word) => has(job, word)),
      );
    });
    // A filter in the URL stays a choice even while no job has its value.
    const choices = (key) => [...new Set([...jobs.value.map((job) => job[key]), route[key]])].filter(Boolean).sort();
    const focusSearch = (event) => {
      if (event.key !== "/" || event.target.matches("input, select")) return;
      event.preventDefault();
      search.value?.focus();
    };
    addEventListener("keydown", focusSearch);
    Vue.onUnmounted(() => removeEventListener("keydown", focusSearch));
    return { COLUMNS, FILTERS, amend, choices, jobs, route, search, short, shown, view };
  },
  template: `
    <Notice v-if="!view" title="Reading the jobs…" />
    <Notice v-else-if="!jobs.length" :title="'There are no jobs in ' + (namespace ?? 'any namespace')">
      <a href="/?page=Submit">Submit a manifest</a>, or apply one with <code>kubectl</code>. It appears here at once.
    </Notice>
    <template v-else>
      <div class="toolbar">
        <h1>Jobs <span class="muted">{{ shown.length.toLocaleString() }}{{ namespace ? " in " + namespace : "" }}</span></h1>
        <input ref="search" type="search" placeholder="Search (press /)" aria-label="Search"
               :value="route.q" @input="amend({ q: $event.target.value })" />
        <select v-for="(label, key) in FILTERS" :aria-label="label" :value="route[key] ?? ''"
                @change="amend({ [key]: $event.target.value })">
          <option value="">All {{ key }}s</option>
          <option v-for="choice in choices(key)" :key="choice" :value="choice">{{ choice }}</option>
        </select>
      </div>
      <section v-if="shown.length" class="card">
        <Grid label="Jobs" :columns="COLUMNS" :rows="shown" :sort="route.sort ?? 'Age'" @update:sort="amend({ sort: $event })">
          <template #name="{ row }">
            <JobLink :of="row" />
            <small class="narrow why muted">{{ [row.kind, row.progress, row.why].filter(Boolean).join(" · ") }}</small>
          </template>
          <template #text="{ value }">{{ value }}</template>
          <template #state="{ row }"><State :of="row" /></template>
          <template #progress="{ row }">
            <Progress :of="row" /><span v-if="row.why" class="why muted" :title="row.why">{{ row.why }}</span>
          </template>
          <template #metric="{ row }">
            <span v-if="row.metric" class="metric" :title="row.metric">
              <Spark :values="row.spark" />{{ short(row.value) }}<span class="muted">{{ row.metric }}</span>
            </span>
          </template>
          <template #age="{ row }"><Age :time="row.created" /></template>
        </Grid>
      </section>
      <Notice v-else title="No job matches"><a href="/">Clear the search and the filters</a></Notice>
    </template>`,
};
