// What the server sends the page. Times are milliseconds since 1970.

export interface Usage {
  /** The resource and its flavor, if any. */
  name: string;
  used: number;
  quota: number;
  borrowed: number;
  /** The part of its unused quota that other queues hold. */
  lent: number;
  /** The most that it could use, where that is not its quota. */
  ceiling: number | undefined;
  /** Its flavor is paused. */
  paused: boolean;
  pausedBecause: string | undefined;
}

/** One resource of a queue's budget, in resource-hours. */
export interface Budget {
  resource: string;
  per: string;
  hours: number;
  left: number;
  /** When it starts again. */
  until: number;
}

/** One occurrence of a window. */
export interface WindowRow {
  name: string;
  from: number;
  until: number;
  /** What it is about, in words. */
  subject: string;
}

export interface RunRow {
  /** Its workload's, as in `WorkRow`. */
  id: string;
  title: string;
  namespace: string;
  queue: string;
  user: string;
  pods: number;
  nodes: string[];
  submittedAt: number;
  startedAt: number;
  endedAt: number;
  outcome: string;
  /** The outcome, and what interrupted it. */
  ending: string;
}

/** The last to end is first. */
export interface RunList extends Paged<RunRow> {
  /** Set if some are not kept. */
  dropped: string | undefined;
}

export interface QueueRow {
  name: string;
  depth: number;
  isLeaf: boolean;
  paused: boolean;
  pausedBecause: string | undefined;
  /** Its own pods wait for quota, or it has reached a ceiling. */
  full: boolean;
  /** Set if it only observes: what would have waited, or empty for nothing. */
  observed: string | undefined;
  usage: Usage[];
  /** Set if `usage` is empty or incomplete. */
  usageNote: string | undefined;
  budgets: Budget[];
  /** These four cover the queue's subtree. A stalled pod is released, but has no node that is Ready. */
  running: number;
  stalled: number;
  waiting: number;
  oldest: number | undefined;
}

/** A value that holds until the next point's time. `used` is null while the cluster could not be read. */
export interface Point {
  at: number;
  used: number | null;
  quota: number;
}

export interface Series {
  name: string;
  points: Point[];
}

/** One page of a list. */
export interface Paged<Row> {
  rows: Row[];
  /** Rows on all pages. */
  total: number;
  page: number;
  pages: number;
}

export interface Why {
  reason: string;
  figures: string;
  remedy: string;
  place: number | undefined;
  /** With no place: so many are ahead of it at least. */
  placeAfter: number | undefined;
  /** When the first of the pods with this answer starts, at the latest. */
  startsAt: number | undefined;
  needsPerson: boolean;
}

/** Devices first. */
export type Size = [resource: string, amount: number][];

/** The pods of one workload in one queue. */
export interface WorkRow {
  /** As `namespace/Kind/name`. */
  id: string;
  /** As `job/train`. */
  title: string;
  namespace: string;
  queue: string;
  /** Its queue is not in the policy. */
  stray: boolean;
  /** The first few users of its pods. */
  user: string;
  /** Released, whether or not they have started. */
  running: number;
  waiting: number;
  /** Its waiting pods do not exist yet. */
  parked: boolean;
  priority: number;
  /** Of all its pods together, and of those that are released. */
  size: Size;
  held: Size;
  since: number;
  /** When its first running pod was released. */
  releasedAt: number | undefined;
  /** Why it waits. */
  why: Why | undefined;
  /** Set unless its released pods all run. */
  trouble: Why | undefined;
  /** When its waiting pods start, in words. Empty if nothing was estimated. */
  starts: string;
  /** The first few nodes of its running pods, and how many there are. */
  nodes: string[];
  nodeCount: number;
  reservedNodes: string[];
  /** The first few members that the search found, where the workload's own name does not match. */
  found: string[];
}

export interface MemberRow {
  name: string;
  /** The reason for which it waits, or else how far it has come. */
  state: string;
  node: string | undefined;
  since: number;
  found: boolean;
}

export interface WorkloadView {
  /** One for each queue that it has pods in. None, once they have all ended. */
  parts: WorkRow[];
  members: Paged<MemberRow>;
}

export interface EvictionRow {
  at: number;
  reason: string;
  /** What the Event is on, as `pod/train-0`. */
  about: string;
  message: string;
}

/** Without `rows`, the viewer may not list Events. */
export interface Evictions {
  rows?: EvictionRow[];
}

/** Whom a part of a node is for. With no `id`, it has no view of its own. With no `queue`, podgate does not manage it. */
export interface Holder {
  queue: string;
  title: string;
  id: string;
}

export interface Share extends Holder {
  amount: number;
  /** Its pods are released to this node, but not bound to it. */
  isPinned: boolean;
}

export interface NodeRow {
  name: string;
  shortName: string;
  /** The values of its topology labels, widest first. */
  rack: string;
  total: number;
  shares: Share[];
  /** Why it takes no new work, and for `tainted` the key of the taint. */
  closed: 'cordoned' | 'not Ready' | 'tainted' | 'kept free' | undefined;
  taint: string | undefined;
  reservedFor: Holder[];
  /** The first of the windows that keep it free, now or later. */
  window: WindowRow | undefined;
}

/** Of nodes on all pages, whatever the search. Closed ones count only in `closedNodes`. */
export interface Room {
  total: number;
  free: number;
  wholeNodesFree: number;
  closedNodes: number;
}

export interface NodeMap extends Paged<NodeRow> {
  resource: string;
  resources: string[];
  /** How many nodes the search finds. With none, all are shown. */
  found: number;
  room: Room;
  racks: (Room & { name: string })[];
}

/** Resource-hours on each day in UTC, oldest day first. */
export interface UseByDay {
  resource: string;
  resources: string[];
  days: number[];
  series: { name: string; hours: number[] }[];
}

/** Said in place of what the viewer cannot have. */
export interface Absent {
  note: string;
}

export interface Totals {
  running: number;
  stalled: number;
  waiting: number;
  /** The part of those that belongs to no queue of the policy. */
  stray: number;
  oldest: number | undefined;
  borrowers: number;
}

/** The answer of `/overview`: all that the page shows. */
export interface Overview {
  now: number;
  startedAt: number;
  /** When the cluster was last read in full. */
  readAt: number;
  cluster: string;
  /** Whose pods are listed. */
  scope: string;
  outage: string | undefined;
  /** Set while nobody keeps the status and the answers. */
  noLeader: string | undefined;
  notice: string | undefined;
  queues: QueueRow[];
  history: Series[];
  totals: Totals;
  /** Set during a search: the queues that it leaves. */
  foundQueues: string[] | undefined;
  /** Waiting pods by reason, before the filter on reason. */
  reasons: [string, number][];
  waiting: Paged<WorkRow>;
  running: Paged<WorkRow>;
  workload: WorkloadView | undefined;
  /** Only if the policy has `placement` or a window on nodes. */
  nodes: NodeMap | Absent | undefined;
  use: UseByDay | Absent;
  /** Those that are open or next, and those that have ended since the command started. */
  windows: WindowRow[];
  runs: RunList | Absent;
  /** A name's position gives its colour, and stays for as long as the command runs. */
  coloured: { queue: string[]; user: string[] };
}
