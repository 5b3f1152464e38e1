'use strict';
// A cluster's totals are in the daemon. The primary asks its workers only which metrics they have,
// and to run their collect() functions, so one that is dead or stuck takes nothing from a scrape.

const cluster = require('node:cluster');

const daemon = require('./daemon');
const { unsupported } = require('./metric');
const { Registry, register, spellPage, withDefaultLabels } = require('./registry');
const { aggregate, declarationOf, familyOf } = require('./totals');

const QUESTION = 'tally:describe';
const ANSWER = 'tally:description';
const PATIENCE_MS = 1000;

let registries = [register];
let lastQuestion = 0;

// By name in Tally: what any worker has said of Tally's metrics, and their registries' default labels.
const described = new Map();

// The questions that wait, by the worker's ID and their own.
const waiting = new Map();

/** A metric that is not Tally's, as prom-client's default ones are, comes with its values. */
async function describe(metric, defaults) {
  if (!metric.declaration) return { family: withDefaultLabels(await metric.get(), defaults) };
  await metric.collect?.();
  return { declaration: metric.declaration, defaults };
}

async function answer({ id }) {
  const reply = await Promise.all(registries.flatMap((registry) => (
    registry.getMetricsAsArray().map((metric) => describe(metric, registry._defaultLabels)))))
    .then((metrics) => ({ metrics }), (error) => ({ error: String(error?.message ?? error) }));
  // The callback takes the error if the primary has gone.
  process.send({ type: ANSWER, id, ...reply }, () => {});
}

function onAnswer(worker, message) {
  if (message?.type !== ANSWER) return;
  for (const item of message.metrics ?? []) {
    if (item.declaration) described.set(item.declaration.nameInTally, item);
  }
  waiting.get(worker.id)?.get(message.id)?.(message);
}

function onDisconnect(worker) {
  for (const finish of waiting.get(worker.id)?.values() ?? []) finish({});
}

/** Gives its answer, or an empty one. */
function ask(worker) {
  const id = ++lastQuestion;
  const questions = waiting.get(worker.id) ?? new Map();
  waiting.set(worker.id, questions);
  return new Promise((resolve) => {
    const timer = setTimeout(finish, PATIENCE_MS, {});
    function finish(message) {
      clearTimeout(timer);
      if (questions.delete(id) && !questions.size) waiting.delete(worker.id);
      resolve(message);
    }
    questions.set(id, finish);
    worker.send({ type: QUESTION, id }, (error) => error && finish({}));
  });
}

function aggregateFamilies(families) {
  const byName = new Map();
  for (const family of families) {
    const first = byName.get(family.name) ?? { ...family, values: [] };
    byName.set(family.name, { ...first, values: first.values.concat(family.values) });
  }
  return [...byName.values()].map((family) => (
    { ...family, values: aggregate(family.values, family.aggregator) }));
}

let hasWarnedOfDefaults = false;

/** A total is that of all workers, so a default label that only some give it would be false. */
function commonDefaults({ declaration, defaults }, items) {
  const theirs = items.get(declaration.nameInTally) ?? [];
  return Object.fromEntries(Object.entries(defaults).filter(([name, value]) => {
    const isCommon = theirs.every((item) => item.defaults[name] === value);
    if (!isCommon && !hasWarnedOfDefaults) {
      hasWarnedOfDefaults = true;
      process.emitWarning(`Tally leaves out the default label "${name}", since workers differ in it ` +
        'and add to one total. Make it one of labelNames.');
    }
    return isCommon;
  }));
}

function byNameInTally(items) {
  const byName = new Map();
  for (const item of items.filter(({ declaration }) => declaration)) {
    const { nameInTally } = item.declaration;
    if (!byName.has(nameInTally)) byName.set(nameInTally, []);
    byName.get(nameInTally).push(item);
  }
  return byName;
}

// One that is not yet online would only be waited for in vain.
function listeningWorkers() {
  return Object.values(cluster.workers ?? {})
    .filter((worker) => worker.isConnected() && worker.state !== 'none');
}

class AggregatorRegistry extends Registry {
  static setRegistries(chosen) {
    const list = Array.isArray(chosen) ? chosen : [chosen];
    for (const registry of list) {
      if (!(registry instanceof Registry)) {
        throw new TypeError(`Expected Registry, got ${typeof registry}`);
      }
    }
    registries = list;
  }

  static aggregate() {
    throw unsupported('AggregatorRegistry.aggregate()', "each worker's scrape has the totals already");
  }

  constructor(contentType) {
    super(contentType);
    daemon.start();
  }

  async clusterMetrics() {
    const answers = await Promise.all(listeningWorkers().map(ask));
    const failure = answers.find(({ error }) => error !== undefined);
    if (failure) throw new Error(failure.error);

    const metrics = await daemon.read();
    const known = described.size ? [...described.values()]
      : [...metrics.values()].map(([found]) => ({ declaration: declarationOf(found), defaults: {} }));
    const items = answers.flatMap((each) => each.metrics ?? []);
    const byName = byNameInTally(items);
    const families = aggregateFamilies([
      ...known.map((item) => (
        withDefaultLabels(familyOf(item.declaration, metrics), commonDefaults(item, byName)))),
      ...items.flatMap(({ family }) => family ?? []),
    ]);
    return spellPage(families.filter(({ aggregator }) => aggregator !== 'omit'), this.contentType);
  }
}

if (cluster.isPrimary) {
  cluster.on('message', onAnswer).on('disconnect', onDisconnect).on('exit', onDisconnect);
} else if (process.send) {
  process.on('message', (message) => message?.type === QUESTION && answer(message));
}

module.exports = { AggregatorRegistry };
