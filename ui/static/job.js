// One job, or one of the objects below it.
import { request, useView } from "./live.js";
import { Logs } from "./logs.js";
import { short } from "./parts.js";
import { amend, go, route } from "./route.js";
import { Trials } from "./trials.js";

const ACTIONS = {
  suspend: ["Suspend", "Its pods stop. What they have not saved is lost."],
  resume: ["Resume", "Its pods start again."],
  delete: ["Delete", "Its pods, their logs and its curves go with it. This cannot be undone."],
};

const Actions = {
  props: ["job"],
  data: () => ({ ACTIONS, asked: null, problem: "" }),
  methods: {
    ask(action) {
      // The UID is noted now, so that a job that takes the name meanwhile is left alone.
      [this.asked, this.problem] = [{ action, uid: this.job.uid }, ""];
      this.$nextTick(() => this.$refs.dialog.showModal());
    },
    async confirm() {
      const { action, uid } = this.asked;
      try {
        await request(action, { of: this.job.address, uid }, { method: "POST" });
      } catch (error) {
        this.problem = error.message;
        return;
      }
      this.$refs.dialog?.close();
      if (action === "delete") go("/");
    },
  },
  template: `
    <button v-for="action in job.actions" :class="{ danger: action === 'delete' }" @click="ask(action)">{{ ACTIONS[action][0] }}</button>
    <dialog v-if="asked" ref="dialog" aria-labelledby="question">
      <h2 id="question">{{ ACTIONS[asked.action][0] }} {{ job.kind }} {{ job.name }}?</h2>
      <p>{{ ACTIONS[asked.action][1] }}</p>
      <p v-if="problem" class="banner bad" role="alert">{{ problem }}</p>
      <footer>
        <button autofocus @click="$refs.dialog.close()">Cancel</button>
        <button class="primary" :class="{ danger: asked.action === 'delete' }" @click="confirm">{{ ACTIONS[asked.action][0] }}</button>
      </footer>
    </dialog>`,
};

const Tree = {
  props: ["view"],
  data: () => ({
    columns: [
      { title: "Object", slot: "object", class: "name" },
      { title: "State", slot: "state" },
      { title: "Progress", slot: "progress", class: "muted wide" },
      { title: "Age", slot: "age", class: "number muted" },
      { title: "Why", slot: "why", class: "rest muted wide" },
    ],
  }),
  computed: {
    rows() {
      return this.view.tree.map(([address, depth]) => ({ ...this.view[address], depth }));
    },
  },
  template: `
    <section class="card">
      <h2>Objects</h2>
      <Grid label="Objects" :columns :rows :size="50">
        <template #object="{ row }">
          <span class="branch" :class="{ below: row.depth }" :style="{ '--depth': row.depth }">
            <span class="muted">{{ row.kind }}</span> <JobLink :of="row" />
          </span>
        </template>
        <template #state="{ row }"><State :of="row" /></template>
        <template #progress="{ row }"><Progress :of="row" /></template>
        <template #age="{ row }"><Age :time="row.created" /></template>
        <template #why="{ row }"><span :title="row.why">{{ row.why }}</span></template>
      </Grid>
    </section>`,
};

const Events = {
  props: ["address"],
  setup: (props) => ({
    view: useView("events", () => props.address),
    columns: [
      { title: "Age", value: (event) => -Date.parse(event.time), slot: "age", class: "number muted" },
      { title: "Reason", value: (event) => event.reason, slot: "reason" },
      { title: "Object", value: (event) => event.about, class: "muted wide" },
      { title: "Message", slot: "message", class: "wraps" },
    ],
  }),
  template: `
    <Notice v-if="!view" title="Reading the events…" />
    <Notice v-else-if="view.problem" title="The events cannot be read">{{ view.problem }}</Notice>
    <Notice v-else-if="!view.events.length" title="There are no events">Kubernetes keeps an event for an hour. New ones appear here.</Notice>
    <section v-else class="card">
      <Grid label="Events" :columns :rows="view.events">
        <template #age="{ row }"><Age :time="row.time" /></template>
        <template #reason="{ row }"><span class="state" :class="row.type === 'Warning' ? 'bad' : 'idle'">{{ row.reason }}</span></template>
        <template #message="{ row }">{{ row.message }} <span v-if="row.count > 1" class="muted">({{ row.count }} times)</span></template>
      </Grid>
    </section>`,
};

const Yaml = {
  props: ["address"],
  setup(props) {
    const view = useView("yaml", () => props.address);
    const split = (line) => line.match(/^([ -]*[\w./-]+:(?= |$))?(.*)$/s).slice(1);
    return { lines: Vue.computed(() => view.value?.text.trimEnd().split("\n").map(split)) };
  },
  template: `
    <Notice v-if="!lines" title="Reading the object…" />
    <pre v-else class="card yaml" tabindex="0" aria-label="YAML"><template v-for="[key, rest] in lines"><b>{{ key }}</b>{{ rest + "\\n" }}</template></pre>`,
};

export const Job = {
  components: { Actions, Events, Logs, Tree, Trials, Yaml },
  props: ["address"],
  setup(props) {
    const view = useView("job", () => props.address);
    const job = Vue.computed(() => view.value?.job);
    const tabs = Vue.computed(() => ["Overview", ...(view.value.trials.length ? ["Trials"] : []), "Logs", "Events", "YAML"]);
    const tab = Vue.computed(() => (tabs.value.includes(route.tab) ? route.tab : "Overview"));
    return { amend, job, short, tab, tabs, view };
  },
  template: `
    <Notice v-if="!view" title="Reading the job…" />
    <Notice v-else-if="!job" title="There is no such job">
      {{ address }} has been deleted, or is not yet made. It appears here if it comes. <a href="/">See all jobs</a>
    </Notice>
    <template v-else>
      <nav class="crumbs" aria-label="Owners">
        <a href="/">Jobs</a><span>{{ job.namespace }}</span><JobLink v-for="owner in job.owners" :of="owner" />
      </nav>
      <div class="toolbar">
        <h1><span class="muted">{{ job.kind }}</span> {{ job.name }} <State :of="job" /></h1>
        <Actions :job />
      </div>
      <div v-if="job.why" class="banner" :class="job.tone" role="status" aria-label="Cause">
        {{ job.why }}
        <pre v-if="job.lines.length">{{ job.lines.join("\\n") }}</pre>
      </div>
      <nav class="tabs" aria-label="Parts of the job">
        <button v-for="each in tabs" :aria-current="each === tab ? 'page' : null" @click="amend({ tab: each })">{{ each }}</button>
      </nav>
      <template v-if="tab === 'Overview'">
        <dl class="figures">
          <div v-if="job.progress && !Object.keys(job.parameters).length"><dt>Progress</dt><dd><Progress :of="job" /></dd></div>
          <div v-for="(value, name) in job.metrics"><dt>{{ name }}</dt><dd>{{ short(value) }}</dd></div>
          <div v-for="(value, name) in job.parameters"><dt>{{ name }}</dt><dd :title="value">{{ short(value) }}</dd></div>
          <div><dt>Age</dt><dd><Age :time="job.created" /></dd></div>
        </dl>
        <div class="cards">
          <Chart v-for="(points, title) in job.curves" :key="title" :title :axis="job.axis" :series="[{ name: title, points }]" />
          <Facts v-for="table in job.tables" :table />
        </div>
        <Trials v-if="view.trials.length" :view is-brief />
        <Tree v-else :view />
      </template>
      <Trials v-else-if="tab === 'Trials'" :view />
      <Logs v-else-if="tab === 'Logs'" :address :pods="view.pods" />
      <Events v-else-if="tab === 'Events'" :address />
      <Yaml v-else :address />
    </template>`,
};
