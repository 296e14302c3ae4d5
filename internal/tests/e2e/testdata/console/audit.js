// Runs in a page of the console, after axe-core. Each audit returns a line for each fault that it finds.
window.audit = (() => {
  const describe = (element) => element.outerHTML.slice(0, 160);
  const scope = () => document.querySelector("dialog[open]") ?? document.body;
  const visible = (selector) => [...scope().querySelectorAll(selector)].filter((e) => e.checkVisibility({ visibilityProperty: true }));
  const controls = "a[href], button, input, select, textarea, summary, [tabindex='0']";
  const takesKeys = (element) => element.closest(controls) || element.closest("label")?.control?.checkVisibility();

  // Tab stops once in a group of radio buttons, and the arrows reach the rest.
  const stopOf = (element) => (element.type === "radio" ? element.name : element);

  // A field has its caret, and a control that is drawn by its label may have its ring there.
  const hasRing = (element) => element && getComputedStyle(element).outlineStyle !== "none";
  const showsFocus = (element) => element.matches("textarea, main") || hasRing(element) || hasRing(element.closest("label"));

  let wanted = [], reached = new Set(), unmarked = [];
  addEventListener("focusin", ({ target }) => {
    reached.add(stopOf(target));
    if (!showsFocus(target)) unmarked.push(target);
  });
  const unreached = () => wanted.filter((element) => element.isConnected && !reached.has(stopOf(element)));

  return {
    async axe() {
      const { violations } = await axe.run(document, { preload: false, resultTypes: ["violations"] });
      return violations.flatMap(({ id, nodes }) => nodes.slice(0, 3).map((node) => `${id}: ${node.html.slice(0, 160)}\n${node.failureSummary}`));
    },

    width: () => (document.documentElement.scrollWidth > document.documentElement.clientWidth ? ["the page scrolls sideways"] : []),

    // Moves the focus to the first control, and forgets where it has been.
    beginTabbing() {
      wanted = visible(controls).filter((element) => element.tabIndex >= 0 && !element.matches(":disabled"));
      wanted[0]?.focus();
      [reached, unmarked] = [new Set(wanted.slice(0, 1).map(stopOf)), []];
    },

    stopsLeft: () => new Set(unreached().map(stopOf)).size,

    keyboard() {
      const forMouseOnly = visible("*").filter((e) => getComputedStyle(e).cursor === "pointer" && !takesKeys(e));
      return [
        ...unreached().map((element) => `Tab does not reach ${describe(element)}`),
        ...unmarked.map((element) => `the focus does not show on ${describe(element)}`),
        ...forMouseOnly.map((element) => `only a mouse can use ${describe(element)}`),
      ];
    },
  };
})();
