export const STYLE = `
:root { color-scheme: light dark; --page: #f4f5f8; --card: #fff; --ink: #1b2130; --soft: #5d6679; --line: #e2e5ec;
  --own: #2f6fde; --borrowed: #b96200; --good: #157f45; --bad: #c22f3a; --tint: #e9f0fd; }
@media (prefers-color-scheme: dark) {
  :root { --page: #10131a; --card: #191e28; --ink: #e6e9f0; --soft: #99a2b5; --line: #2c3342;
    --own: #6ea1ff; --borrowed: #f0a742; --good: #52c98a; --bad: #ff7f88; --tint: #202e49; }
}
* { box-sizing: border-box; }
body { margin: 0 auto; max-width: 1600px; padding: 0 20px 32px; background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums; }
header, .head, nav { display: flex; flex-wrap: wrap; align-items: center; gap: 8px 14px; }
header { padding: 16px 0; }
h1 { margin: 0; font-size: 20px; }
h2 { margin: 0; font-size: 15px; }
.head { justify-content: space-between; margin-bottom: 10px; }
.soft { color: var(--soft); font-weight: 400; font-size: 12.5px; }
#state { margin-left: auto; color: var(--good); font-weight: 600; }
#state::before { content: ''; display: inline-block; width: 8px; height: 8px; margin-right: 6px; border-radius: 50%;
  background: currentColor; }
.stale #state { color: var(--bad); }
.stale main { opacity: .6; }
#alerts p { margin: 0 0 14px; padding: 10px 14px; border: 1px solid var(--bad); border-left-width: 5px;
  border-radius: 8px; background: var(--card); overflow-wrap: anywhere; }
main { display: grid; grid-template-columns: minmax(0, 3fr) minmax(0, 2fr); gap: 14px; }
@media (max-width: 1100px) { main { grid-template-columns: minmax(0, 1fr); } }
.wide, #totals { grid-column: 1 / -1; }
section, #totals > div { padding: 14px 16px; background: var(--card); border: 1px solid var(--line); border-radius: 10px; }
#totals, #charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(200px, 1fr)); gap: 14px; }
#totals b { display: block; font-size: 24px; }
.scroll { overflow: auto; }
#queues { max-height: 520px; }
table { width: 100%; border-collapse: collapse; }
th { position: sticky; top: 0; background: var(--card); color: var(--soft); font-size: 12px; font-weight: 500;
  text-align: left; white-space: nowrap; }
th, td { padding: 7px 8px; border-bottom: 1px solid var(--line); vertical-align: top; }
tbody tr:last-child td { border-bottom: 0; }
tbody tr:hover, tr.chosen { background: var(--tint); }
#queues td:not(:nth-child(2)), #waiting td:is(:nth-child(3), :nth-child(6)) { white-space: nowrap; }
#queues :is(td, th):nth-child(n + 3) { text-align: right; }
#waiting td:is(:first-child, :last-child) { overflow-wrap: anywhere; min-width: 200px; }
button, input { font: inherit; color: inherit; background: none; border: 1px solid var(--line); border-radius: 7px; }
input { width: 320px; max-width: 100%; padding: 6px 10px; }
button { margin: 0 4px 4px 0; padding: 2px 9px; font-size: 12.5px; cursor: pointer; }
button:disabled { opacity: .4; cursor: default; }
button[aria-pressed=true] { border-color: var(--own); background: var(--tint); }
td button { margin: 0; padding: 0; border: 0; font-size: inherit; font-weight: 600; color: var(--own); }
.indent { display: inline-block; width: 16px; }
.tag { margin-right: 6px; padding: 0 7px; border: 1px solid; border-radius: 10px; font-size: 12px; color: var(--soft);
  white-space: nowrap; }
.tag.act { color: var(--bad); }
button + .tag { margin-left: 6px; }
.usage { display: grid; grid-template-columns: 140px minmax(60px, 1fr) 140px; align-items: center; gap: 8px; }
.usage > span { overflow-wrap: anywhere; font-size: 12.5px; }
.usage em { color: var(--borrowed); font-style: normal; white-space: nowrap; }
.bar { width: 100%; height: 8px; border-radius: 4px; background: var(--line); }
.key { display: inline-block; width: 9px; height: 9px; margin: 0 5px 0 8px; border-radius: 2px; }
.own { fill: var(--own); background: var(--own); }
.borrowed { fill: var(--borrowed); background: var(--borrowed); }
figure { margin: 0; }
figcaption, .axis { display: flex; justify-content: space-between; gap: 8px; font-size: 12.5px; }
.plot { display: block; width: 100%; height: 80px; border-bottom: 1px solid var(--line); }
.plot path { fill: none; stroke: var(--own); stroke-width: 1.5; vector-effect: non-scaling-stroke; }
.plot .area { fill: var(--own); opacity: .16; stroke: none; }
.plot .quota { stroke: var(--soft); stroke-width: 1; stroke-dasharray: 4 3; }
.plot rect { fill: transparent; }
.plot rect:hover { fill: var(--own); opacity: .2; }
.empty { margin: 0; padding: 28px; text-align: center; color: var(--soft); }
nav { justify-content: flex-end; margin-top: 8px; }
`;
