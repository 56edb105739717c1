package io.weirgate.internal;

/**
 * What the present policy reads from a request, so that nothing else is fetched.
 *
 * @param version changes when a reload changes the rest
 * @param optionsHeaders the headers to pass for OPTIONS, which also show whether it is a preflight
 * @param ownProxies whether the policy has trusted proxies, which win over the server's setting
 */
public record Needs(int version, String[] headers, String[] optionsHeaders, boolean method, boolean target,
        boolean user, boolean ownProxies) {
}
