// Preloaded into podgate. One SIGUSR2 starts a CPU profile, and the next saves it to the file in this module's query.
import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector/promises';

const file = new URL(import.meta.url).searchParams.get('file');
let session;

process.on('SIGUSR2', async () => {
  if (session) {
    writeFileSync(file, JSON.stringify((await session.post('Profiler.stop')).profile));
    session.disconnect();
    session = undefined;
  } else {
    session = new Session();
    session.connect();
    await session.post('Profiler.enable');
    await session.post('Profiler.start');
  }
  console.log(JSON.stringify({ level: 30, profiling: session !== undefined }));
});
