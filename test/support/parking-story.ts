import { Newcomers } from '../../policies/admission/newcomers.ts';
import { parkPatch } from '../../policies/admission/parking.ts';
import { kindOf } from '../../policies/workloads/kinds.ts';
import { workloadRecordOf } from '../../policies/workloads/record.ts';
import { parkedPodsOf } from '../../policies/workloads/stand-ins.ts';
import { ControlledStory } from './controllers.ts';
import { applyPatch, policyOf } from './engine.ts';

/** A story in which each new workload passes the webhook that parks. Its terms may have `after`, `deadline` and `className`. */
export class ParkingStory extends ControlledStory {
  #newcomers = new Newcomers();

  store(workload, patch) {
    const work = this.work.get(workload.metadata.name);
    if (work?.manifest === workload && !this.workloads.has(workload.metadata.uid)) this.#review(work);
    return super.store(workload, patch);
  }

  #review({ manifest, terms: { after, deadline, className } }) {
    if (after) manifest.metadata.annotations['podgate.dev/after'] = after;
    if (deadline) manifest.spec.activeDeadlineSeconds = deadline;
    if (className) manifest.spec.template.spec.priorityClassName = className;
    const surroundings = { view: this.view, namespace: this.view.namespace('team'), kueueLabels: false };
    const because = this.#newcomers.judge(kindOf(manifest), manifest, surroundings, this.now, false);
    if (because) applyPatch(manifest, parkPatch(kindOf(manifest), manifest, because, this.now));
  }

  /** A controller writes a status once it has made a pod. */
  create(id, pod) {
    super.create(id, pod);
    return this.store(this.workOf(pod).manifest, { status: { active: 1 } });
  }

  isParked({ manifest }) {
    return this.workloads.has(manifest.metadata.uid) && 'podgate.dev/parked' in manifest.metadata.annotations;
  }

  get parked() {
    return [...this.work.values()].filter((work) => this.isParked(work)).map(({ name }) => name);
  }

  /** What `podgate why` reads for a parked workload. */
  answerFor(name, answers = this.answers) {
    const { manifest } = this.work.get(name);
    return answers.of(parkedPodsOf(workloadRecordOf(kindOf(manifest), manifest))[0]);
  }

  /** Lets all the pods of a workload succeed. */
  complete(name) {
    while (!this.hasEnded(this.work.get(name))) this.end(name, 'Succeeded');
    return this;
  }
}

export const parking = (...parts) => new ParkingStory(policyOf(...parts));
