// A page that a feature brings, such as the edge's: its own tables, and then its jobs.
import { useView } from "./live.js";

export const FeaturePage = {
  props: ["title"],
  setup: (props) => ({ view: useView("page", () => props.title) }),
  template: `
    <Notice v-if="!view" title="Reading…" />
    <template v-else>
      <div class="toolbar"><h1>{{ title }}</h1></div>
      <p v-if="view.problem" class="banner" role="alert">{{ view.problem }}</p>
      <div class="cards"><Facts v-for="table in view.tables" :table /></div>
      <Notice v-if="view.count === 0" title="No job of these kinds has begun">
        <a href="/?page=Submit">Submit a manifest</a>, or see in <a href="/">the list of jobs</a> why one waits.
      </Notice>
      <section v-for="job in view.jobs" :key="job.address" :aria-label="job.name">
        <div class="toolbar">
          <h2><span class="muted">{{ job.kind }}</span> <JobLink :of="job" /> <State :of="job" /></h2>
          <Progress :of="job" class="muted" />
        </div>
        <p v-if="job.why" class="banner" :class="job.tone">{{ job.why }}</p>
        <div class="cards">
          <Chart v-for="[name, points] in Object.entries(job.curves).slice(0, 1)" :title="name" :axis="job.axis" :series="[{ name, points }]" />
          <Facts v-for="table in job.tables" :table />
        </div>
      </section>
      <p v-if="view.count > view.jobs?.length" class="muted">
        These are the first {{ view.jobs.length }} of {{ view.count }}. <a href="/">The list of jobs</a> has all.
      </p>
    </template>`,
};
