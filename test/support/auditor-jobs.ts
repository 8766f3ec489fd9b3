// Like the rest of the auditor, this imports nothing from podgate.

const tracking = 'batch.kubernetes.io/job-tracking';

function read({ metadata, status }) {
  const { namespace, name, annotations = {}, finalizers = [], ownerReferences = [] } = metadata;
  return {
    name: `${namespace}/${name}`,
    job: ownerReferences.find(({ kind }) => kind === 'Job')?.uid,
    cause: annotations['interruption.podgate.dev/cause'],
    hidden: 'interruption.podgate.dev/untracked' in annotations,
    tracked: finalizers.includes(tracking),
    ended: status.phase === 'Succeeded' || status.phase === 'Failed',
    evicted: (status.conditions ?? []).some(({ reason }) => reason === 'EvictionByEvictionAPI'),
    terminating: metadata.deletionTimestamp !== undefined,
  };
}

/**
 * Checks that a Job counts no pod that podgate interrupted, and that it can still count every other.
 *
 * Each pod has one fate, which is the first of these that is seen:
 * - It is *interrupted* if it is evicted or terminates while it has podgate's stamp.
 * - It *ends by itself* if it finishes or terminates with no stamp. Its Job may count it.
 *
 * Pods and Jobs come by different watches, in no order between them. So what the next event could explain is only a
 * doubt, and becomes a violation if it lasts for `patienceMs`.
 */
export class JobAudit {
  /** How many pods of any kind were interrupted, by cause. */
  interruptions: Record<string, number> = {};
  #pods = new Map();
  #jobs = new Map();
  #doubts = new Map();
  #lastGapAt = -Infinity;

  constructor(
    private complain: (violation: string) => void,
    private patienceMs: number,
  ) {}

  get hasDoubts() {
    return this.#doubts.size > 0;
  }

  /** Why the pod with this UID was interrupted, if it was. */
  causeOf(uid: string) {
    return this.#pods.get(uid)?.interruptedBy;
  }

  stop() {
    for (const timer of this.#doubts.values()) clearTimeout(timer);
  }

  /** Pods may have come and gone unseen, so the sums of the Jobs that exist by now prove nothing. */
  noteGap() {
    this.#lastGapAt = Date.now();
    for (const uid of this.#jobs.keys()) this.#checkCounts(uid);
  }

  seePod(object, isGone = false) {
    const { uid } = object.metadata;
    const now = read(object);
    const pod = this.#pods.get(uid) ?? { name: now.name };
    this.#pods.set(uid, pod);
    const isLeaving = now.terminating || isGone;
    if (!pod.interruptedBy && !pod.endedByItself) {
      // An eviction that was cut off after it wrote its condition can still be called off.
      if (now.cause && isLeaving) this.#noteInterruption(pod, now.cause);
      pod.endedByItself = !now.cause && (now.ended || isLeaving);
    }
    if (!now.job) return;

    const isInterrupted = pod.interruptedBy ?? (now.cause && now.evicted && !pod.endedByItself);
    if (isInterrupted && now.tracked) this.complain(`${pod.name} was interrupted while its Job tracked it`);
    pod.wasTracked ||= now.tracked;
    // A Job takes its finalizer off a pod that it has counted, or that it is about to delete.
    const isLost = !now.tracked && !isLeaving && (now.hidden || (pod.wasTracked && !now.ended));
    this.#doubt(uid, isLost && `${pod.name} was left without its Job's finalizer`);

    const job = this.#jobOf(now.job);
    job.pods.add(uid);
    this.#checkCounts(now.job);
  }

  seeJob({ metadata, status: { succeeded = 0, failed = 0, uncountedTerminatedPods: uncounted = {} } }) {
    const job = this.#jobOf(metadata.uid);
    const beingCounted = [...(uncounted.succeeded ?? []), ...(uncounted.failed ?? [])];
    for (const uid of beingCounted) job.named.add(uid);
    job.name = `${metadata.namespace}/${metadata.name}`;
    job.createdAt = Date.parse(metadata.creationTimestamp);
    job.counted = Math.max(job.counted, succeeded + failed + beingCounted.length);
    this.#checkCounts(metadata.uid);
  }

  #noteInterruption(pod, cause) {
    pod.interruptedBy = cause;
    this.interruptions[cause] = (this.interruptions[cause] ?? 0) + 1;
  }

  /** `named` has the UIDs that the Job's status has shown, and `counted` the most that it has counted. */
  #jobOf(uid) {
    if (!this.#jobs.has(uid)) this.#jobs.set(uid, { pods: new Set(), named: new Set(), counted: 0 });
    return this.#jobs.get(uid);
  }

  #checkCounts(uid) {
    const { name, createdAt, pods, named, counted } = this.#jobs.get(uid);
    for (const podUid of [...named].filter((podUid) => this.causeOf(podUid))) {
      this.complain(`${this.#pods.get(podUid).name} was interrupted, and its Job counted it`);
      named.delete(podUid);
    }
    const ended = [...pods].filter((podUid) => this.#pods.get(podUid).endedByItself).length;
    // A Job of which no pod was seen is not managed.
    const isTooMany = pods.size > 0 && createdAt > this.#lastGapAt && counted > ended;
    this.#doubt(uid, isTooMany && `Job ${name} counted ${counted} pods, and ${ended} ended by themselves`);
  }

  /** Starts the clock for this object, or with no `violation` stops it. */
  #doubt(uid, violation) {
    if (!violation) {
      clearTimeout(this.#doubts.get(uid));
      this.#doubts.delete(uid);
    } else if (!this.#doubts.has(uid)) {
      const expire = () => {
        this.#doubts.delete(uid);
        this.complain(violation);
      };
      this.#doubts.set(uid, setTimeout(expire, this.patienceMs));
    }
  }
}
