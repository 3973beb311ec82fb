"use strict";
(() => {
  addEventListener("beforeprint", () => {
    for (const fold of document.querySelectorAll("#phases details, #settings details")) fold.open = true;
  });

  const filter = document.getElementById("filter");
  if (!filter) return;
  const levels = [...filter.querySelectorAll("input[type=checkbox]")];
  const code = document.getElementById("code");
  const search = document.getElementById("search");
  const subjects = [...document.querySelectorAll("#findings article")].map((card) => ({
    card,
    findings: [...card.querySelectorAll(".finding")].map((row) => ({
      row,
      text: `${card.querySelector("h3").textContent} ${row.textContent}`.toLowerCase(),
    })),
  }));

  function apply() {
    const wanted = new Set(levels.filter((box) => box.checked).map((box) => box.value));
    const words = search.value.toLowerCase().split(/\s+/);
    let shown = 0;
    let total = 0;
    for (const { card, findings } of subjects) {
      const before = shown;
      for (const { row, text } of findings) {
        const matches = wanted.has(row.dataset.level) && (!code.value || row.dataset.code === code.value) &&
          words.every((word) => text.includes(word));
        row.hidden = !matches;
        if (matches) shown++;
      }
      total += findings.length;
      card.hidden = shown === before;
    }
    document.getElementById("shown").textContent = `${shown} of ${total}`;
  }

  for (const link of document.querySelectorAll("[data-show-code]")) {
    link.addEventListener("click", () => {
      for (const box of levels) box.checked = true;
      search.value = "";
      code.value = link.dataset.showCode;
      apply();
    });
  }
  filter.addEventListener("input", apply);
  addEventListener("pageshow", apply);
  filter.hidden = false;
  apply();
})();
