import type { Server } from 'node:https';
import type { FastifyInstance } from 'fastify';
import { guardBinding, guardUpdate } from '../../policies/admission/guard.ts';
import { gatePod, isNeverManaged, managedMetadata, namesQueue } from '../../policies/admission/mutate.ts';
import { Newcomers } from '../../policies/admission/newcomers.ts';
import { excessOfPod } from '../../policies/admission/priority.ts';
import {
  readConfigMapReview,
  readObjectReview,
  readPodReview,
  readScaleReview,
  readUpdateReview,
  readWorkloadReview,
} from '../../policies/admission/review.ts';
import type { AdmissionRequest, ReviewReader, UpdateRequest, Verdict } from '../../policies/admission/review.ts';
import { cappedWarning, validatePod } from '../../policies/admission/validate.ts';
import { orRefusal, plain, Refusal } from '../../policies/errors.ts';
import { QUEUE } from '../../policies/keys.ts';
import type { KubeObject } from '../../policies/kubernetes.ts';
import { recordOf } from '../../policies/workloads/pod-record.ts';
import type { Controller } from '../controller/controller.ts';
import { GroupIds } from './ids.ts';
import { mayOverride } from './rights.ts';
import { reviewPolicy } from './policy.ts';
import { checkPriority } from './priority.ts';
import { Users } from './users.ts';
import { reviewParking, reviewScale, reviewUser, reviewWorkload } from './workloads.ts';
import { wouldWaitNow } from '../../policies/explain/forecast.ts';

type Request = AdmissionRequest<KubeObject>;
type Handler<T> = (request: T) => Verdict | Promise<Verdict>;

async function respond<T extends Request>(request: T, handle: Handler<T>): Promise<object> {
  const { uid } = request;
  try {
    const { patch = [], warnings = [] } = await handle(request);
    return {
      uid,
      allowed: true,
      ...(patch.length > 0 && { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') }),
      // The API server drops a warning that holds a control character.
      ...(warnings.length > 0 && { warnings: warnings.map((text) => `podgate: ${plain(text.replace(/\s/g, ' '))}`) }),
    };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const details = { causes: [{ reason: error.code }] };
    const message = error.message.split('\n').map(plain).join('\n');
    return { uid, allowed: false, status: { code: 403, reason: 'Forbidden', message, details } };
  }
}

const tooManyPods = (pods: number): Refusal =>
  new Refusal(
    'TooManyPods',
    `podgate's memory is full with ${pods} pods. Try again when some have ended or been deleted. ` +
      "An operator can raise the chart's resources.limits.memory.",
  );

export function addReviewRoutes(app: FastifyInstance<Server>, controller: Controller): void {
  const { engine, install, context } = controller;
  const ids = new GroupIds(() => engine.view());
  const users = new Users(context);
  const newcomers = new Newcomers();

  function route<T extends Request>(path: string, read: ReviewReader<T>, handle: Handler<T>): void {
    app.post(path, async ({ body }) => {
      const request = read(body);
      if (!controller.ready) await controller.started;
      return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: await respond(request, handle) };
    });
  }

  route('/mutate/pods', readPodReview, async (request) => {
    const { object: pod, namespace: name = '', dryRun = false } = request;
    if (isNeverManaged(pod, name, context.namespace)) return {};
    const namespace = await controller.namespaces.forReview(name, pod, install.kueueLabels);
    const view = engine.view();
    const creation = {
      pod,
      namespace,
      policy: view.policy,
      kueueLabels: install.kueueLabels,
      hasGates: install.hasGates,
    };
    const managed = managedMetadata(creation);
    const queue = managed?.labels?.[QUEUE];
    if (queue === undefined) return {};
    if (!namesQueue(pod.metadata, install.kueueLabels) && (await users.isDaemonSetController(request))) return {};
    const user = await users.of(request, queue, { namespace, view });
    const now = context.client.now();
    const record = install.hasGates ? undefined : recordOf({ ...pod, metadata: { ...managed, namespace: name } });
    const wouldWait = record && wouldWaitNow(engine.view(), record, namespace, now);
    const patch = gatePod({
      ...creation,
      user,
      wouldWait,
      now,
      queuedAtOf: (workload) => view.parking.queuedAtOf(workload),
      idFor: (group, meta) => ids.idFor(group, meta, now, dryRun),
    });
    if (!record) return { patch };
    // This patch sets the deadline, so validation will not see what was asked for.
    const capped = cappedWarning(record, view.queueFor(namespace, queue)?.policy);
    return { patch, warnings: capped === undefined ? [] : [capped] };
  });

  route('/mutate/workloads', readWorkloadReview, (request) => reviewWorkload(request, controller, users));
  route('/mutate/users', readWorkloadReview, (request) => reviewUser(request, controller, users));
  route('/mutate/parking', readWorkloadReview, (request) => reviewParking(request, controller, newcomers));
  route('/validate/scale', readScaleReview, (request) => reviewScale(request, controller));

  route('/validate/pods', readPodReview, async (request) => {
    const { object: pod, namespace: name = '', dryRun } = request;
    if (isNeverManaged(pod, name, context.namespace)) return {};
    const namespace = await controller.namespaces.forReview(name, pod);
    const view = engine.view();
    await checkPriority(
      excessOfPod(pod.metadata, namespace, view),
      request,
      { namespace, view },
      { ...context, users },
    );
    if (pod.spec?.resourceClaims?.length) await controller.devices.needed();
    const { pods } = controller;
    if (pod.metadata?.labels?.[QUEUE] !== undefined && !pods.hasRoomFor(pod)) throw tooManyPods(pods.memory.pods);
    const now = context.client.now();
    if (install.hasGates) return validatePod(pod, namespace, engine.view(), now);
    // Here the verdict is the release, so it needs a cache that is up to date, and enters the pod itself.
    while (engine.advance(now) <= now);
    const verdict = validatePod(pod, namespace, engine.view(), now, false);
    if (!dryRun) pods.expect(pod);
    return verdict;
  });

  const guard = ({ oldObject, object, namespace: name = '' }: UpdateRequest): Verdict => {
    if (isNeverManaged(oldObject, name, context.namespace)) return {};
    guardUpdate(oldObject, object, engine.view());
    return {};
  };
  route('/validate/pod-updates', readUpdateReview, guard);

  // Without matchConditions, podgate's own writes, the kubelet's and overrides arrive too.
  route('/validate/all-pod-updates', readUpdateReview, async (request) => {
    const { username, groups = [] } = request.userInfo;
    if (username === `system:serviceaccount:${context.namespace}:podgate` || groups.includes('system:nodes')) return {};
    const verdict = orRefusal(() => guard(request));
    const queues = [request.oldObject, request.object].map(({ metadata }) => metadata?.labels?.[QUEUE]);
    if (verdict instanceof Refusal && !(await mayOverride(context.client, request.userInfo, queues))) throw verdict;
    return {};
  });

  route('/validate/bindings', readObjectReview, ({ object }) => {
    guardBinding(object.metadata);
    return {};
  });

  route('/validate/policy', readConfigMapReview, (request) => reviewPolicy(request, controller));
}
