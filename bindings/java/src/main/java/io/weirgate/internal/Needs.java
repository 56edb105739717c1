package io.weirgate.internal;

/**
 * What the present policy reads from a request, so that nothing else is fetched.
 *
 * @param version changes when a reload changes the rest
 * @param ownProxies whether the policy has trusted proxies, which win over the server's setting
 */
public record Needs(int version, String[] headers, boolean method, boolean target, boolean user, boolean ownProxies) {
}
