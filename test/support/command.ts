import { builtPodgate } from '../../deploy/sandbox/replica.ts';
import type { ControlPlane } from '../../deploy/sandbox/control-plane.ts';

/** Runs the built `podgate` to its end, by default as the administrator. */
export async function runPodgate(plane: ControlPlane, args: string[], kubeconfig = plane.kubeconfig) {
  const [node, main] = builtPodgate;
  const output = { stdout: '', stderr: '' };
  const child = plane.workspace.start(node, [main, ...args, '--kubeconfig', kubeconfig], {
    onLine: (line, stream) => (output[stream] += `${line}\n`),
  });
  const { code } = await child.exited;
  return { code, ...output };
}
