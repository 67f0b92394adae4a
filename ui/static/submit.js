// An editor for a manifest, with the API server's remarks beside their lines.
import { request } from "./live.js";
import { link } from "./route.js";

const EXAMPLE = `apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: hello
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    command: [python, -c, "print('hello')"]`;

export const Submit = {
  props: ["namespace"],
  data: () => ({ EXAMPLE, text: sessionStorage.draft ?? "", remarks: [], problem: "", isSending: false }),
  computed: {
    lines() {
      const remarks = Map.groupBy(this.remarks, (each) => each.line);
      return (this.text || EXAMPLE).split("\n").map((text, at) => ({ text, remarks: remarks.get(at + 1) ?? [] }));
    },
  },
  watch: {
    text: {
      immediate: true,
      handler(text) {
        [this.remarks, this.problem] = [[], ""];
        clearTimeout(this.timer);
        if (text.trim()) this.timer = setTimeout(() => this.send("check"), 500);
        sessionStorage.draft = text;
      },
    },
  },
  methods: {
    link,
    async send(step) {
      clearTimeout(this.timer);
      const body = this.text, mine = (this.latest = {});
      this.isSending = step === "submit";
      const outcome = await request(step, {}, { method: "POST", body })
        .then(async (reply) => ({ remarks: await reply.json(), problem: "" }))
        .catch((error) => ({ remarks: [], problem: error.message }));
      this.isSending &&= step !== "submit";
      // A slow check must not replace the answer to a later request, or mark a text that has changed.
      if (mine === this.latest && body === this.text) Object.assign(this, outcome);
    },
  },
  template: `
    <div class="toolbar">
      <h1>Submit a manifest</h1>
      <button class="primary" :disabled="!text.trim() || isSending" @click="send('submit')">Submit</button>
    </div>
    <p class="muted">
      Paste YAML or JSON. The API server checks it as you type, and stores nothing until you submit.
      An object with no namespace goes into <b>{{ namespace }}</b>.
    </p>
    <div class="card editor">
      <div>
        <div v-for="(line, at) in lines" class="line" :class="line.remarks.map((each) => each.level)" :data-line="at + 1" aria-hidden="true">
          <span class="ghost">{{ line.text }}</span><span class="remark">{{ line.remarks.map((each) => each.text).join("; ") }}</span>
        </div>
        <textarea v-model="text" aria-label="Manifest" :placeholder="EXAMPLE" wrap="off" spellcheck="false" autofocus />
      </div>
    </div>
    <div role="status" aria-label="The server's answer">
      <p v-if="problem" class="banner bad">{{ problem }}</p>
      <p v-for="remark in remarks" class="banner" :class="{ error: 'bad', ok: 'good' }[remark.level]">
        <b>Line {{ remark.line }}:</b> {{ remark.text }}
        <a v-if="remark.address" :href="link({ job: remark.address })">Open it</a>
      </p>
    </div>`,
};
