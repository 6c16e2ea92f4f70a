// The data that a page holds for its script, as `src/report/html` writes it.

/** The first line. */
interface About {
  run: string;
  earlierRun: string | null;
  tests: { name: string; columns: Column[]; production: boolean; repeats: number }[];
  pairings: Pairing[];
}

interface Column {
  label: string;
  model: string;
  variant: string | null;
  /** The model that was asked, if this one is its fallback. */
  asked: string | null;
  ungated: boolean;
}

interface Pairing {
  test: number;
  against: string;
  /** It is of a stress that is judged by a rule of its own, and not by the score. */
  hasOwnRule: boolean;
  before: { side: string | null; title: string };
  after: { side: string; title: string };
  cases: Record<string, MovedCase | undefined>;
}

type MetricChange = [metric: string, before: string | null, after: string | null];

interface MovedCase {
  shift: "broke" | "fixed";
  scores: (string | null)[];
  values: MetricChange[];
}

interface Move extends MovedCase {
  pairing: Pairing;
  /** The choice in the menu of results that lists it. */
  show: string;
}

/** Each further line. */
interface Trial {
  test: number;
  column: number;
  earlier?: true;
  case: string;
  side: string;
  row: string;
  repeat: number;
  kind: "failed" | "failed_call" | "ungated" | "passed" | "not_applied";
  outcome: string;
  prompt: string;
  reason: string;
  time: string;
  tags: string[];
  /** A `Detail` as JSON. It is empty if the page had no room for it. */
  detail: string;
  /** What a search looks through, once one has. */
  text?: string;
}

type Pair = [name: string, value: string];

interface Detail {
  outcome: string;
  facts: string[];
  labels: Pair[];
  reason: string;
  metrics: Metric[];
  stress?: string[];
  differences: Difference[];
  steps: Step[];
  ending: string | null;
  output?: Pair[];
  calls: CallResult[] | null;
  data: Pair[];
  rerun: string;
  notes: string[];
}

interface Metric {
  name: string;
  value: string;
  passed: boolean | null;
  judged: boolean;
}

interface Difference {
  path: string;
  expected: string | null;
  got: string | null;
}

interface Step {
  name: string;
  tone: string;
  depth?: number;
  facts?: string;
  details?: string[];
  image?: string;
  text?: string;
  span?: [start: number, length: number];
  thread?: "main" | "nested" | "aside";
  turn?: number;
  call?: number;
}

interface CallResult {
  name: string;
  passed: boolean;
  score: string;
  reason: string;
  checks: [name: string, passed: boolean][];
}

/** What an address chooses. Each is empty unless it was chosen. */
type View = Record<"test" | "model" | "variant" | "show" | "tag" | "q" | "case", string>;

/** What an element may be given to hold. What is falsy is left out. */
type Content = Node | string | false | 0 | null | undefined | Content[];

/** The start and the end of a part of a text. */
type Extent = [start: number, end: number];
