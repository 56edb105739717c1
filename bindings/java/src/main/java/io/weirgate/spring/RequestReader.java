package io.weirgate.spring;

import io.weirgate.internal.Needs;
import io.weirgate.internal.RequestHead;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import java.security.Principal;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/**
 * Reads from a request only what the policy needs.
 *
 * @param openProxy whether the server believes any client's forwarding headers
 */
record RequestReader(HttpServletRequest request, Map<String, ?> attributes, boolean openProxy)
        implements Function<Needs, RequestHead> {

    @Override
    public RequestHead apply(Needs needs) {
        // Wrappers hide forwarding headers, and let X-Forwarded-Prefix move a path out of its rule.
        HttpServletRequest sent = request;
        while (sent instanceof HttpServletRequestWrapper wrapper) {
            sent = (HttpServletRequest) wrapper.getRequest();
        }
        boolean ignoresServer = needs.ownProxies() || openProxy;
        OriginalPeer original = ignoresServer ? (OriginalPeer) sent.getAttribute(OriginalPeer.ATTRIBUTE) : null;
        String peer = original != null ? original.peer() : (ignoresServer ? sent : request).getRemoteAddr();
        return new RequestHead(
                needs.method() ? request.getMethod() : null,
                needs.target() ? target(sent) : null,
                peer,
                headers(needs.headers(), sent, original),
                needs.user() && attributes.get("user") == null ? signedInUser() : null,
                attributes);
    }

    private static String target(HttpServletRequest sent) {
        String query = sent.getQueryString();
        return query == null ? sent.getRequestURI() : sent.getRequestURI() + '?' + query;
    }

    private static List<String> headers(String[] names, HttpServletRequest sent, OriginalPeer original) {
        List<String> headers = new ArrayList<>();
        for (String name : names) {
            boolean rewritten = original != null && name.equalsIgnoreCase(original.header());
            for (String value : rewritten ? original.values() : Collections.list(sent.getHeaders(name))) {
                Collections.addAll(headers, name, value);
            }
        }
        return headers;
    }

    private String signedInUser() {
        Principal principal = request.getUserPrincipal();
        return principal == null ? null : principal.getName();
    }
}
