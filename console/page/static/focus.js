// The keyboard's place, which must outlast a redraw of the list that it is in.

const linksTo = (parent, subject) => [...parent.querySelectorAll("a")].filter((anchor) => anchor.dataset.subject === subject);

// Returns a function that focuses `element` again; if it is gone, the link that took its place, else what held it.
export function placeOf(element) {
  const holders = [];
  for (let holder = element.parentElement; holder; holder = holder.parentElement) if (holder.id) holders.push(holder);
  const subject = element.dataset.subject;
  const nth = subject && holders.length ? linksTo(holders[0], subject).indexOf(element) : 0;
  return (how) => {
    const twins = subject && holders.length ? linksTo(holders[0], subject) : [];
    const candidates = [element, twins[nth], twins[0], ...holders, document.querySelector("main")];
    const target = candidates.find((each) => each?.isConnected && each.getClientRects().length > 0);
    if (target && target.tabIndex < 0 && target !== document.body) target.tabIndex = -1;
    target?.focus(how);
  };
}

export function keepingFocus(parent, redraw) {
  const focused = document.activeElement;
  const restore = focused !== parent && parent.contains(focused) ? placeOf(focused) : null;
  redraw();
  if (document.activeElement !== focused) restore?.({ preventScroll: true });
}
