const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E" +
  "%3Cpath fill='%232f6fde' d='M1 2h14v3h-2v10h-3V5H6v10H3V5H1z'/%3E%3C/svg%3E";

/** Holds nothing from the cluster. The scripts in page/ fill it in. */
export const SHELL = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>podgate</title>
<link rel="icon" href="${ICON}">
<link rel="stylesheet" href="/style.css">
<script type="module" src="/main.js"></script>
</head>
<body>
<header><h1>podgate</h1><span id="cluster" class="soft"></span><span id="state" role="status">Connecting</span></header>
<div id="alerts" role="alert"></div>
<main>
<div id="totals"></div>
<section>
<div class="head"><h2>Queues</h2>
<span class="soft"><i class="key own"></i>own quota <i class="key borrowed"></i>beyond it</span></div>
<div id="queues" class="scroll"></div>
</section>
<section>
<div class="head"><h2>Usage over time <span id="chosen" class="soft"></span></h2><div id="ranges"></div></div>
<div id="charts"></div>
</section>
<section class="wide">
<div class="head"><h2>Waiting groups <span id="scope" class="soft"></span></h2>
<input id="search" type="search" maxlength="500" aria-label="Search" placeholder="Search pods, namespaces, reasons ( / )">
</div>
<div id="filters"></div><div id="waiting" class="scroll"></div><nav id="pages" aria-label="Pages"></nav>
</section>
</main>
</body>
</html>
`;
