// The page's place and filters. They live in the URL's query, so that any view can be bookmarked.

export const route = Vue.reactive({});

function read() {
  const given = Object.fromEntries(new URLSearchParams(location.search));
  for (const key in route) if (!(key in given)) delete route[key];
  Object.assign(route, given);
}

export function link(query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return text ? `/?${text}` : "/";
}

export function go(url) {
  history.pushState(null, "", url);
  read();
}

// A filter replaces the history's entry, so that Back leaves the view and does not undo each key.
export function amend(changes) {
  history.replaceState(null, "", link({ ...route, ...changes }));
  read();
}

addEventListener("popstate", read);
addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='/']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(anchor.href);
});
read();
