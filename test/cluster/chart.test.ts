import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { applyChart, chartFolder } from '../../deploy/sandbox/chart.ts';
import type { ControlPlane } from '../../deploy/sandbox/control-plane.ts';
import { Installation } from '../../deploy/sandbox/installation.ts';
import { canListen, freePort } from '../../deploy/sandbox/ports.ts';
import { helm, helm4 } from '../../deploy/sandbox/programs/catalog.ts';
import { Workspace } from '../../deploy/sandbox/workspace.ts';
import { resourcePath } from '../../server/kube/paths.ts';
import { podgateNamespace, refusalOf, Team, useCluster } from '../support/cluster.ts';
import { borrowControlPlane } from '../support/shared-api-server.ts';

const own = (resource: string, name?: string) => resourcePath(resource, { namespace: podgateNamespace, name });
const policy = { version: 1, queues: { default: { namespaces: ['default'], quota: { cpu: 1, memory: 8589934592 } } } };

describe('with no replica up', () => {
  const cluster = useCluster({ replicas: 0 });

  async function render(values = {}, program = helm, ...flags: string[]) {
    const file = cluster.plane.workspace.write('rendered-values.json', JSON.stringify(values));
    return cluster.plane.run(program, ['template', 'podgate', chartFolder, '--values', file, ...flags]);
  }
  const objectsIn = (text: string) => parseAllDocuments(text).map((document) => document.toJS());
  const policyIn = (text: string) => objectsIn(text).find(({ kind }) => kind === 'ConfigMap')?.data['policy.yaml'];

  async function may(who: { user: string; groups?: string[] }, verb: string, target: string, namespace?: string) {
    const [type = '', name] = target.split('/');
    const [resource, ...group] = type.split('.');
    const review = await cluster.client.create(resourcePath('authorization.k8s.io/v1/subjectaccessreviews'), {
      spec: { ...who, resourceAttributes: { verb, resource, group: group.join('.'), name, namespace } },
    });
    return review.status.allowed;
  }

  test('the chart renders the same bytes twice, and the same objects with Helm 3 and 4, for 1.25 and 1.34', async () => {
    const first = await render();
    expect(await render()).toBe(first);
    expect(first).not.toContain('caBundle');
    for (const version of ['1.25.0', '1.34.3-vendor.1']) {
      const [three, four] = [
        await render({}, helm, '--kube-version', version),
        await render({}, helm4, '--kube-version', version),
      ];
      expect(objectsIn(four)).toEqual(objectsIn(three));
      expect(/^ *matchConditions:/m.test(three)).toBe(version !== '1.25.0');
    }
  });

  test('the policy is rendered only when it is set, from a map or as the exact text', async () => {
    const text = '  # {{ "kept" }} <as> typed\r\nversion: 1';
    expect(policyIn(await render())).toBeUndefined();
    expect(parse(policyIn(await render({ policy })))).toEqual(policy);
    expect(policyIn(await render({ policy: text }))).toBe(text);
  });

  test('values reach the Deployment and the pod webhooks', async () => {
    const placement = {
      imagePullSecrets: [{ name: 'pull' }],
      priorityClassName: 'high',
      nodeSelector: { pool: 'system' },
      tolerations: [{ operator: 'Exists' }],
    };
    const image = { repository: 'example.test/podgate', tag: 7 };
    const resources = { requests: { cpu: 2 } };
    const objects = objectsIn(
      await render(
        { ...placement, image, resources, replicas: 3, failurePolicy: 'Ignore' },
        helm,
        '--kube-version',
        '1.34.3',
      ),
    );
    expect(objects.find(({ kind }) => kind === 'Deployment').spec).toMatchObject({
      replicas: 3,
      template: { spec: { ...placement, containers: [{ image: 'example.test/podgate:7', resources }] } },
    });
    const closed = objects
      .flatMap(({ webhooks = [] }) => webhooks)
      .filter(({ failurePolicy }) => failurePolicy !== 'Ignore');
    expect(closed.map(({ name }) => name)).toEqual(['guard.podgate.dev', 'bindings.podgate.dev']);
  });

  const podSpecsIn = (text: string) => objectsIn(text).flatMap(({ spec }) => spec?.template?.spec ?? []);

  test.each([
    [20261226, '20261226'],
    [0, '0'],
    ['1.10', '1.10'],
    [null, '0.1.0'],
  ])('image.tag %j is written as %s, in the uninstall hook too', async (tag, written) => {
    for (const program of [helm, helm4]) {
      const images = podSpecsIn(await render({ image: { tag } }, program)).map(({ containers }) => containers[0].image);
      expect(images).toEqual([`podgate:${written}`, `podgate:${written}`]);
    }
  });

  test('no pod names a user or a group, which OpenShift would refuse', async () => {
    const text = await render();
    expect(text).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
    expect(podSpecsIn(text).map(({ securityContext }) => securityContext.runAsNonRoot)).toEqual([true, true]);
  });

  test('a port below 1024 is opened to the unprivileged user, within the restricted Pod Security Standard', async () => {
    const team = await cluster.namespace({ 'pod-security.kubernetes.io/enforce': 'restricted' });
    const [spec] = podSpecsIn(await render({ port: 443 }));
    await team.create({ metadata: { name: 'low-port' }, spec });
    expect(spec.securityContext.sysctls).toEqual([{ name: 'net.ipv4.ip_unprivileged_port_start', value: '443' }]);
  });

  test.each([
    [{ port: 8080 }, 'port and healthPort are both 8080'],
    [{ port: 70000 }, 'port'],
    [{ port: 443, hostNetwork: true }, 'only root may listen below 1024'],
    [{ hostNetwork: true, networkPolicy: { enabled: true } }, 'does not cover a podgate with hostNetwork'],
    [{ networkPolicy: { webhookFrom: [{ podSelector: {} }] } }, 'unless networkPolicy.enabled is true'],
    [{ networkPolicy: { enabled: true, webhookFrom: [{ cidr: '127.0.0.0/8' }] } }, 'cidr'],
    [{ image: { tag: 2 ** 53 } }, 'Put it in quotes'],
    [{ statusReaders: 'everyone' }, 'statusReaders'],
  ])('the values %j are refused', async (values, message) => {
    await expect(render(values)).rejects.toThrow(message);
  });

  test('a misspelt value is refused by name', async () => {
    await expect(render({ failurPolicy: 'Ignore' })).rejects.toThrow('failurPolicy');
    await expect(render({ service: { prot: 1 } })).rejects.toThrow('prot');
  });

  test('its pods pass the restricted Pod Security Standard', async () => {
    const team = await cluster.namespace({ 'pod-security.kubernetes.io/enforce': 'restricted' });
    const { spec } = await cluster.client.get(own('apps/v1/deployments', 'podgate'));
    expect(spec.replicas).toBe(2);
    await team.create({ metadata: { name: 'podgate' }, spec: spec.template.spec });
    expect(await refusalOf(team.submit('lax', { queue: undefined }))).toContain('violates PodSecurity');
  });

  test('only managed pods depend on podgate', async () => {
    const plain = await cluster.namespace();
    const optedIn = await cluster.namespace({ 'podgate.dev/default-queue': 'batch' });
    expect(await refusalOf(plain.submit('managed'))).toContain('failed calling webhook "pods.podgate.dev"');
    expect(await refusalOf(optedIn.submit('any', { queue: undefined }))).toContain('"default-queue.podgate.dev"');
    await plain.submit('unmanaged', { queue: undefined });
    expect(await plain.released()).toEqual(['unmanaged']);
  });

  test.each(['kube-system', podgateNamespace])('no pod in %s depends on podgate, whatever its labels', async (name) => {
    const labels = { 'podgate.dev/default-queue': 'batch' };
    await cluster.client.mergePatch(resourcePath('v1/namespaces', { name }), { metadata: { labels } });
    const team = new Team(cluster.client, name);
    await team.submit('labelled');
    await team.submit('plain', { queue: undefined });
    expect(await team.released()).toEqual(['labelled', 'plain']);
  });

  test('the policy can still be written', async () => {
    await cluster.podgate.writePolicy('version: 1');
    expect(await cluster.client.get(own('v1/configmaps', 'podgate-policy'))).toHaveProperty(['data', 'policy.yaml']);
  });

  test.each([
    [true, 'patch', 'pods/any', 'default'],
    [true, 'update', 'secrets/podgate-tls', podgateNamespace],
    [true, 'patch', 'mutatingwebhookconfigurations.admissionregistration.k8s.io/podgate', undefined],
    [false, 'create', 'pods', 'default'],
    [false, 'delete', 'pods/any', 'default'],
    [false, 'get', 'secrets/other', podgateNamespace],
    [false, 'list', 'secrets', podgateNamespace],
    [false, 'create', 'secrets', 'default'],
    [false, 'update', 'configmaps/podgate-policy', podgateNamespace],
    [false, 'patch', 'mutatingwebhookconfigurations.admissionregistration.k8s.io/other', undefined],
  ])('RBAC answers %s when podgate would %s %s in %s', async (allowed, verb, target, namespace) => {
    const podgate = { user: `system:serviceaccount:${podgateNamespace}:podgate` };
    expect(await may(podgate, verb, target, namespace)).toBe(allowed);
  });

  test('every user may read the status and nothing else, until a value narrows that', async () => {
    const user = { user: 'someone', groups: ['system:authenticated'] };
    expect(await may(user, 'watch', 'configmaps/podgate-status', podgateNamespace)).toBe(true);
    expect(await may(user, 'update', 'configmaps/podgate-status', podgateNamespace)).toBe(false);
    expect(await may(user, 'list', 'configmaps', podgateNamespace)).toBe(false);

    const statusReaders = [{ kind: 'Group', name: 'operators' }];
    const binding = objectsIn(await render({ statusReaders })).find(
      ({ roleRef }) => roleRef?.name === 'podgate-status-reader',
    );
    expect(binding.subjects).toEqual(statusReaders);
  });

  const readers = async (...args: Parameters<typeof render>) =>
    objectsIn(await render(...args)).find(({ roleRef }) => roleRef?.name === 'podgate-status-reader').subjects;

  test.each([helm, helm4])('a rendering that cannot tell where it is binds nobody (Helm $version)', async (program) => {
    const asArgoCd = ['--kube-version', '1.33', '--api-versions', 'v1', '--api-versions', 'v1/Namespace'];
    for (const flags of [[], asArgoCd]) expect(await readers({}, program, ...flags)).toEqual([]);
    const statusReaders = [{ kind: 'Group', name: 'system:authenticated' }];
    expect(await readers({ statusReaders }, program)).toEqual(statusReaders);
    for (const nobody of [[], null]) expect(await readers({ statusReaders: nobody }, program)).toEqual([]);
  });

  test('on GKE, only a value binds a reader, however Helm asks the cluster', async () => {
    cluster.renewAfterwards();
    const live = ['--namespace', podgateNamespace, '--dry-run=server'];
    expect(await readers({}, helm, ...live, '--validate')).toMatchObject([{ name: 'system:authenticated' }]);
    await cluster.client.create(resourcePath('apiextensions.k8s.io/v1/customresourcedefinitions'), {
      metadata: { name: 'samples.networking.gke.io' },
      spec: {
        group: 'networking.gke.io',
        scope: 'Namespaced',
        names: { plural: 'samples', kind: 'Sample' },
        versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
      },
    });
    await expect.poll(() => readers({}, helm, ...live, '--validate'), { timeout: 30_000 }).toEqual([]);
    for (const program of [helm, helm4]) expect(await readers({}, program, ...live)).toEqual([]);
    const statusReaders = [{ kind: 'Group', name: 'research@example.com' }];
    expect(await readers({ statusReaders }, helm, ...live, '--validate')).toEqual(statusReaders);
  });
});

// The API server calls the Service's ClusterIP, and only Linux answers on all of 127.0.0.0/8.
describe.runIf(process.platform === 'linux').each([helm, helm4])('installed by Helm $version', (program) => {
  let workspace: Workspace;
  let plane: ControlPlane;
  beforeAll(async () => {
    plane = await borrowControlPlane((workspace = new Workspace()));
  });
  afterAll(() => workspace.close());

  const paths = ['mutating', 'validating'].map((phase) =>
    resourcePath(`admissionregistration.k8s.io/v1/${phase}webhookconfigurations`, { name: 'podgate' }),
  );
  const upgrade = (values = {}, ...helmFlags: string[]) => applyChart(plane, { helm: program, values, helmFlags });
  const deployed = async () => (await plane.client.get(own('apps/v1/deployments', 'podgate'))).spec;
  const patchAs = (fieldManager: string, path: string, operations: object[]) =>
    plane.client.patch(path, operations, { fieldManager });

  /** One pass of what AKS's admissions enforcer does. Returns how many configurations it changed. */
  async function enforceAsAks() {
    const value = { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] };
    let changed = 0;
    for (const path of paths) {
      const { metadata, webhooks } = await plane.client.get(path);
      if (metadata.annotations['admissions.enforcer/disabled'] === 'true') continue;
      const operations = webhooks.map(({ namespaceSelector }, index) => ({
        op: 'add',
        path: `/webhooks/${index}/namespaceSelector/matchExpressions`,
        value: [...(namespaceSelector.matchExpressions ?? []), value],
      }));
      await patchAs('admissionsenforcer', path, operations);
      changed++;
    }
    return changed;
  }

  const caBundles = async () => {
    const configurations = await Promise.all(paths.map((path) => plane.client.get(path)));
    return configurations.flatMap(({ webhooks }) => webhooks).map(({ clientConfig }) => clientConfig.caBundle);
  };

  test('the default values work, and an upgrade keeps caBundle and the live policy', async () => {
    // Port 443 needs root. For anyone else, the port is the one value that is not the default.
    const values = (await canListen('127.1.0.1', 443)) ? {} : { service: { port: await freePort() } };
    await applyChart(plane, { helm: program, values });
    const { spec } = await plane.client.get(own('v1/services', 'podgate'));
    const kubeconfig = await plane.kubeconfigFor(podgateNamespace, 'podgate');
    const podgate = new Installation(plane, { kubeconfig, host: spec.clusterIP, port: spec.ports[0].port });
    const replica = await podgate.startReplica();
    await podgate.setPolicy(JSON.stringify(policy));

    const team = new Team(plane.client, 'default');
    await team.submit('first');
    await team.submit('second');
    await team.untilReleased('first');
    expect(await team.gated()).toEqual(['second']);
    expect(replica.problems()).toEqual([]);
    const binding = await plane.client.get(own('rbac.authorization.k8s.io/v1/rolebindings', 'podgate-status-reader'));
    expect(binding.subjects).toMatchObject([{ name: 'system:authenticated' }]);

    // With podgate stopped, nothing could put back what the upgrade took away.
    await podgate.stop();
    const before = await caBundles();
    expect([...new Set(before)]).toEqual([expect.any(String)]);
    await applyChart(plane, { helm: program, values: { ...values, failurePolicy: 'Ignore' } });
    expect(await caBundles()).toEqual(before);
    const { data } = await plane.client.get(own('v1/configmaps', 'podgate-policy'));
    expect(data['policy.yaml']).toBe(JSON.stringify(policy));
  });

  test('ports, hostNetwork and a NetworkPolicy come and go with upgrades', async () => {
    await upgrade({ port: 9444, healthPort: 9445, hostNetwork: true });
    const onHost = await deployed();
    expect(onHost.strategy.rollingUpdate).toEqual({ maxUnavailable: 1, maxSurge: 0 });
    expect(onHost.template.spec).toMatchObject({ hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' });
    expect(onHost.template.spec.containers[0]).toMatchObject({
      args: expect.arrayContaining(['--port=9444', '--health-port=9445']),
      ports: [{ hostPort: 9444 }, { hostPort: 9445 }],
    });

    const webhookFrom = [{ ipBlock: { cidr: '127.0.0.0/28' } }];
    await upgrade({ port: 10250, networkPolicy: { enabled: true, webhookFrom } });
    const { strategy, template } = await deployed();
    expect(strategy.rollingUpdate).toEqual({ maxUnavailable: 0, maxSurge: 1 });
    expect([template.spec.hostNetwork, template.spec.dnsPolicy]).toEqual([undefined, 'ClusterFirst']);
    expect(template.spec.containers[0].ports).toEqual([
      { name: 'webhook', containerPort: 10250, protocol: 'TCP' },
      { name: 'health', containerPort: 8080, protocol: 'TCP' },
    ]);
    const { spec } = await plane.client.get(own('networking.k8s.io/v1/networkpolicies', 'podgate'));
    expect(template.metadata.labels).toMatchObject(spec.podSelector.matchLabels);
    expect(spec.ingress).toEqual([
      { ports: [{ protocol: 'TCP', port: 10250 }], from: webhookFrom },
      { ports: [{ protocol: 'TCP', port: 8080 }] },
    ]);
  });

  test("an install that AKS has rewritten is taken back once, and is then left alone by AKS's enforcer", async () => {
    // The chart as it was without the annotation, and without the values that --reuse-values then leaves unset.
    const chart = workspace.path('older-chart');
    cpSync(chartFolder, chart, { recursive: true });
    const drop = (file: string, lines: RegExp) =>
      writeFileSync(join(chart, file), readFileSync(join(chart, file), 'utf8').replace(lines, ''));
    drop('templates/_shared.tpl', /^.*admissions\.enforcer\/disabled.*\n/m);
    drop('values.yaml', /^(port|healthPort|hostNetwork|networkPolicy):.*\n( .*\n)*/gm);
    await applyChart(plane, { helm: program, chart, helmFlags: ['--reset-values'] });
    expect(await enforceAsAks()).toBe(2);

    if (program === helm4) await expect(upgrade()).rejects.toThrow('admissionsenforcer');
    await upgrade({}, '--reuse-values', ...(program === helm4 ? ['--force-conflicts'] : []));
    expect((await deployed()).template.spec.containers[0].args).toContain('--port=9443');
    expect(await enforceAsAks()).toBe(0);
    await upgrade({ failurePolicy: 'Ignore' });
    const [{ failurePolicy, namespaceSelector }] = (await plane.client.get(paths[0])).webhooks;
    expect(failurePolicy).toBe('Ignore');
    expect(namespaceSelector.matchExpressions).toMatchObject([{ key: 'kubernetes.io/metadata.name' }]);
  });

  test("a kubectl edit of Helm's policy is undone by Helm 3, and stops Helm 4 until it is forced", async () => {
    const path = own('v1/configmaps', 'podgate-policy');
    onTestFinished(() => plane.client.delete(path));
    if (await plane.client.find(path)) await plane.client.delete(path);
    await upgrade({ policy: 'from: helm' });
    await patchAs('kubectl-edit', path, [{ op: 'replace', path: '/data/policy.yaml', value: 'from: kubectl' }]);

    if (program === helm4) await expect(upgrade({ policy: 'from: helm' })).rejects.toThrow('kubectl-edit');
    await upgrade({ policy: 'from: helm' }, ...(program === helm4 ? ['--force-conflicts'] : []));
    expect((await plane.client.get(path)).data).toEqual({ 'policy.yaml': 'from: helm' });
  });
});
