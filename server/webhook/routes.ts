import type { Server } from 'node:https';
import type { FastifyInstance } from 'fastify';
import { gatePod, isNeverManaged } from '../../policies/admission/mutate.ts';
import { readConfigMapReview, readPodReview } from '../../policies/admission/review.ts';
import type { AdmissionRequest, ReviewReader, Verdict } from '../../policies/admission/review.ts';
import { validatePod } from '../../policies/admission/validate.ts';
import { parsePolicy, policyTextOf } from '../../policies/config/parse.ts';
import { Refusal } from '../../policies/errors.ts';
import { POLICY_CONFIGMAP } from '../../policies/keys.ts';
import type { KubeObject } from '../../policies/kubernetes.ts';
import type { Controller } from '../controller/controller.ts';
import { GroupIds } from './ids.ts';

type Handler<T extends KubeObject> = (request: AdmissionRequest<T>) => Verdict | Promise<Verdict>;

async function respond<T extends KubeObject>(request: AdmissionRequest<T>, handle: Handler<T>): Promise<object> {
  const { uid } = request;
  try {
    const { patch = [], warnings = [] } = await handle(request);
    return {
      uid,
      allowed: true,
      ...(patch.length > 0 && { patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') }),
      // The API server drops a warning that holds a control character.
      ...(warnings.length > 0 && { warnings: warnings.map((text) => `podgate: ${text.replace(/\p{Cc}/gu, ' ')}`) }),
    };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { uid, allowed: false, status: { code: 403, reason: 'Forbidden', message: error.message } };
  }
}

export function addReviewRoutes(app: FastifyInstance<Server>, controller: Controller): void {
  const { engine } = controller;
  const ids = new GroupIds(engine.roster);

  function route<T extends KubeObject>(path: string, read: ReviewReader<T>, handle: Handler<T>): void {
    app.post(path, async ({ body }) => {
      const request = read(body);
      if (!controller.ready) await controller.started;
      return { apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: await respond(request, handle) };
    });
  }

  route('/mutate/pods', readPodReview, async ({ object: pod, namespace: name = '', dryRun = false }) => {
    if (isNeverManaged(pod, name, controller.namespace)) return {};
    const namespace = await controller.namespaces.forReview(name, pod);
    const now = Date.now();
    return { patch: gatePod({ pod, namespace, now, idFor: (group) => ids.idFor(group, now, dryRun) }) };
  });

  route('/validate/pods', readPodReview, async ({ object: pod, namespace: name = '' }) => {
    if (isNeverManaged(pod, name, controller.namespace)) return {};
    return validatePod(pod, await controller.namespaces.forReview(name, pod), engine, Date.now());
  });

  route('/validate/policy', readConfigMapReview, ({ object }) => {
    if (object.metadata?.name === POLICY_CONFIGMAP) parsePolicy(policyTextOf(object));
    return {};
  });
}
