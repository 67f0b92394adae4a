// Live logs. Only the lines in sight are in the document, so a long log costs no more than a short.
import { useStream } from "./live.js";
import { amend, route } from "./route.js";

const LINE_HEIGHT = 18, TAIL = 2000, MOST_LINES = 200_000;

function hueOf(source) {
  return [...source].reduce((hue, letter) => (hue * 31 + letter.codePointAt(0) * 67) % 360, 0);
}

export const Logs = {
  props: ["address", "pods"],
  setup(props) {
    // The lines are outside Vue's tracking, which would slow each of them. `count` stands for them.
    let lines = [];
    const state = Vue.reactive({ count: 0, top: 0, filter: "", isWhole: false, follows: true, hasEnded: false, problem: "" });
    const frame = Vue.ref();
    const clear = () => {
      lines = [];
      Object.assign(state, { count: 0, follows: true, hasEnded: false, problem: "" });
    };
    const query = () => ({ of: route.pod ?? props.address, tail: state.isWhole ? "" : TAIL });
    useStream("logs", query, (message, isFirst) => {
      if (isFirst) clear();
      if (!Array.isArray(message)) {
        Object.assign(state, { hasEnded: message.ended, problem: message.problem });
        return;
      }
      lines.push(...message);
      state.count += message.length;
      const dropped = lines.splice(0, Math.max(lines.length - MOST_LINES, 0)).length;
      // What a reader looks at stays in place while older lines are dropped.
      if (dropped && !state.follows && !state.filter) frame.value.scrollTop -= dropped * LINE_HEIGHT;
    }, clear);
    const matching = Vue.computed(() => {
      const word = state.filter.toLowerCase();
      const has = ([source, , text]) => source === state.filter || text.toLowerCase().includes(word);
      return { count: state.count, lines: word ? lines.filter(has) : lines };
    });
    const inSight = Vue.computed(() => {
      const { lines } = matching.value, rows = Math.ceil(screen.height / LINE_HEIGHT) + 20;
      const last = Math.max(lines.length - rows, 0);
      const first = state.follows ? last : Math.min(Math.max(Math.floor(state.top / LINE_HEIGHT) - 10, 0), last);
      return { first, lines: lines.slice(first, first + rows) };
    });
    Vue.watch([matching, () => state.follows], () => {
      if (state.follows && frame.value) frame.value.scrollTop = frame.value.scrollHeight;
    }, { flush: "post" });
    const onScroll = ({ target }) => {
      const isAtEnd = target.scrollHeight - target.scrollTop - target.clientHeight < LINE_HEIGHT;
      state.follows = isAtEnd || (state.follows && target.scrollTop >= state.top);
      state.top = target.scrollTop;
    };
    return { LINE_HEIGHT, MOST_LINES, TAIL, amend, frame, hueOf, inSight, matching, onScroll, route, state };
  },
  template: `
    <div class="toolbar">
      <select aria-label="Pod" :value="route.pod ?? ''" @change="amend({ pod: $event.target.value })">
        <option value="">All pods</option>
        <option v-for="pod in pods" :key="pod" :value="pod">{{ pod.split("/").pop() }}</option>
      </select>
      <input type="search" v-model="state.filter" placeholder="Filter the lines" aria-label="Filter" />
      <label><input type="checkbox" v-model="state.follows" /> Follow</label>
      <label :title="'Otherwise each container starts with its last ' + TAIL + ' lines'">
        <input type="checkbox" v-model="state.isWhole" /> From the start
      </label>
      <span class="muted count" role="status">
        {{ state.count.toLocaleString() }} lines{{ state.hasEnded ? ", ended" : "" }}
        <template v-if="state.count > MOST_LINES">(the last {{ MOST_LINES.toLocaleString() }} are kept; <code>trimtab logs</code> prints all)</template>
      </span>
    </div>
    <p v-if="state.problem" class="banner bad" role="alert">{{ state.problem }}</p>
    <div ref="frame" class="card log" tabindex="0" role="region" aria-label="Log" @scroll="onScroll">
      <Notice v-if="!state.count" :title="pods.length ? 'No pod has printed anything' + (state.hasEnded ? '' : ' yet') : 'There are no pods'">
        {{ state.hasEnded ? "A log goes when its pod is deleted." : "Lines appear here as they are printed." }}
      </Notice>
      <div v-else :style="{ height: matching.lines.length * LINE_HEIGHT + 'px', paddingTop: inSight.first * LINE_HEIGHT + 'px' }">
        <div v-for="([source, pod, text, isNote], at) in inSight.lines" :key="state.count - matching.lines.length + inSight.first + at"
             class="line" :class="{ note: isNote }">
          <span class="source" :title="pod" :style="{ '--hue': hueOf(source) }">{{ source }}</span>{{ text }}
        </div>
      </div>
    </div>`,
};
