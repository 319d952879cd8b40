// What another site's page imports: it defines <mmsign-pad> and <mmsign-verify>.

export { SignaturePad } from "./pad/signature-pad.js";
export { TokenVerifier } from "./pad/token-verifier.js";
