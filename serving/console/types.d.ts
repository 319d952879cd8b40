// `make lint` generates api.d.ts from the service's OpenAPI schema, so the scripts are checked against the real API.

type Schema<Name extends keyof import("./api").components["schemas"]> = import("./api").components["schemas"][Name];

type AuditAction = NonNullable<NonNullable<import("./api").paths["/v1/audit"]["get"]["parameters"]["query"]>["action"]>;

/** What a screen is drawn from. */
interface Context {
  session: import("./session.js").Session;
  /** The parameters in its address. */
  query: URLSearchParams;
  /** What stays on the screen if it cannot be drawn, such as the filters that may be at fault. */
  kept: Node[];
  /** Draws it again from the service's present state. */
  refresh: () => Promise<void>;
}

interface View {
  title: string;
  content: import("./dom.js").Child[];
}
