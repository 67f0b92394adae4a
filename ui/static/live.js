// Talks to `trimtab ui`: requests, and streams that reconnect by themselves.

// "up", "down" while `trimtab ui` does not answer, or "locked" while it refuses the token.
export const connection = Vue.ref("up");

function keepToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  // This storage belongs to one port, and other tabs of the page find the token there.
  localStorage.token = token;
  history.replaceState(null, "", location.pathname + location.search);
}
keepToken();
addEventListener("hashchange", keepToken);

function url(path, query) {
  return `/api/${path}?${new URLSearchParams({ ...query, token: localStorage.token ?? "" })}`;
}

export async function request(path, query, options) {
  const reply = await fetch(url(path, query), options).catch(() => {
    throw new Error("trimtab ui does not answer. Start it again, and open its new link.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply;
}

// Hands each message to `receive`, with whether it is the first of a new connection.
// `query` is a function, and the stream starts anew whenever its result changes.
export function useStream(path, query, receive, reset) {
  Vue.watch(() => JSON.stringify(query()), (_, __, onCleanup) => {
    let socket, timer, isOver = false;
    const open = () => {
      let isFirst = true;
      socket = new WebSocket(`ws://${location.host}${url(path, query())}`);
      socket.binaryType = "arraybuffer";
      socket.onopen = () => (connection.value = "up");
      socket.onmessage = ({ data }) => {
        const message = JSON.parse(new TextDecoder().decode(data));
        isOver ||= Boolean(message.ended);
        receive(message, isFirst);
        isFirst = false;
      };
      socket.onclose = async () => {
        if (isOver) return;
        timer = setTimeout(open, 1500);
        const reply = await fetch(url("ping")).catch(() => null);
        connection.value = !reply ? "down" : reply.ok ? "up" : "locked";
      };
    };
    reset();
    open();
    onCleanup(() => {
      isOver = true;
      clearTimeout(timer);
      socket.onmessage = null;
      socket.close();
    });
  }, { immediate: true });
}

// A view's content, which is null until it has come. It is kept while the connection is down.
export function useView(name, of = () => "") {
  const content = Vue.shallowRef(null);
  useStream(`view/${name}`, () => ({ of: of() }), (message, isFirst) => {
    const next = { ...(isFirst ? {} : content.value), ...message.changed };
    for (const key of message.gone ?? []) delete next[key];
    content.value = message.problem ? { problem: message.problem } : next;
  }, () => (content.value = null));
  return content;
}
