// The frame around every screen: navigation, the theme, and what is wrong with the connection.
import { Chart } from "./chart.js";
import { FeaturePage } from "./feature-page.js";
import { Job } from "./job.js";
import { Jobs } from "./jobs.js";
import { connection, useView } from "./live.js";
import { parts } from "./parts.js";
import { link, route } from "./route.js";
import { Submit } from "./submit.js";

const App = {
  components: { FeaturePage, Job, Jobs, Submit },
  setup() {
    const cluster = useView("cluster");
    const isDark = Vue.ref(
      localStorage.theme ? localStorage.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches,
    );
    const hasBeenReady = Vue.ref(false);
    Vue.watch(isDark, () => (localStorage.theme = isDark.value ? "dark" : "light"));
    Vue.watchEffect(() => {
      document.documentElement.style.colorScheme = isDark.value ? "dark" : "light";
      document.title = `${route.job?.split("/").pop() ?? route.page ?? "Jobs"} · trimtab`;
      hasBeenReady.value ||= cluster.value?.state === "ready";
    });
    const isLive = Vue.computed(() => connection.value === "up" && cluster.value?.state === "ready");
    return { cluster, connection, hasBeenReady, isDark, isLive, link, route };
  },
  template: `
    <header class="top">
      <a href="/" class="brand"><img src="icon.svg" alt="" />trimtab</a>
      <nav aria-label="Screens">
        <a href="/" :aria-current="route.page ? null : 'page'">Jobs</a>
        <a v-for="page in [...(cluster?.pages ?? []), 'Submit']" :href="link({ page })"
           :aria-current="route.page === page ? 'page' : null">{{ page }}</a>
      </nav>
      <span class="cluster wide">{{ cluster?.name }}</span>
      <span class="state" :class="isLive ? 'good' : 'waiting'">{{ isLive ? "Live" : "Not live" }}</span>
      <button class="theme" :aria-pressed="isDark" aria-label="Dark theme" title="Dark theme" @click="isDark = !isDark" />
    </header>
    <main>
      <Notice v-if="connection === 'locked'" title="This page needs its link">
        Open the link that <code>trimtab ui</code> printed in your terminal. Each start has a new one.
      </Notice>
      <template v-else>
        <p v-if="connection === 'down'" class="banner bad" role="alert">
          <b>trimtab ui has stopped.</b> What you see may be out of date. Start it again, and open its new link.
        </p>
        <p v-else-if="cluster?.state === 'disconnected'" class="banner bad" role="alert">
          <b>The cluster cannot be read.</b> Check that it runs, and that your credentials are still valid.
          The page reconnects by itself. <small>{{ cluster.problem }}</small>
        </p>
        <template v-if="hasBeenReady">
          <p v-if="cluster.hidden.length" class="banner">
            You may not list {{ cluster.hidden.join(", ") }}, so they are left out.
            Ask for that right, or choose a namespace with <code>trimtab ui -n NAME</code>.
          </p>
          <p v-for="warning in cluster.warnings" class="banner">{{ warning }}</p>
          <Job v-if="route.job" :key="route.job" :address="route.job" />
          <Submit v-else-if="route.page === 'Submit'" :namespace="cluster.home" />
          <FeaturePage v-else-if="route.page" :key="route.page" :title="route.page" />
          <Jobs v-else :namespace="cluster.namespace" />
        </template>
        <Notice v-else-if="cluster?.state === 'forbidden'" title="You may not list any jobs">
          The page has your kubeconfig's rights, and those do not cover the namespace {{ cluster.namespace }}.
          Choose another with <code>trimtab ui -n NAME</code>, or ask an administrator for a role there.
        </Notice>
        <Notice v-else-if="cluster?.state === 'uninstalled'" title="trimtab is not installed in this cluster">
          Run <code>trimtab install</code>, and the page goes on by itself.
          To try trimtab on this machine, run <code>trimtab demo --ui</code>.
        </Notice>
        <Notice v-else-if="connection === 'up' && cluster?.state !== 'disconnected'" title="Reading the jobs…">
          If this takes long, choose one namespace with <code>trimtab ui -n NAME</code>.
        </Notice>
      </template>
    </main>`,
};

const app = Vue.createApp(App);
for (const [name, part] of Object.entries({ ...parts, Chart })) app.component(name, part);
app.mount("#app");
