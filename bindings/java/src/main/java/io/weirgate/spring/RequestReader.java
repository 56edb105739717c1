package io.weirgate.spring;

import io.weirgate.internal.Needs;
import io.weirgate.internal.RequestHead;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletRequestWrapper;
import java.security.Principal;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;

/** Reads from a request only what the policy needs. */
record RequestReader(HttpServletRequest request, Map<String, ?> attributes, ProxySetting proxies, Purpose purpose)
        implements Function<Needs, RequestHead> {

    /** Spring Security checks a password in any request, so one that has a password must not be let off easily. */
    enum Purpose {
        REQUEST,
        /** It is never taken for a preflight. */
        PASSWORD,
        /** Nor does it have a path, which {@code weirgate.exempt} could fit. A policy's rules need the path. */
        PASSWORD_AT_ANY_PATH
    }

    /** The request as it arrived. Wrappers hide forwarding headers, and let X-Forwarded-Prefix change a path. */
    static HttpServletRequest unwrap(HttpServletRequest request) {
        HttpServletRequest sent = request;
        while (sent instanceof HttpServletRequestWrapper wrapper) {
            sent = (HttpServletRequest) wrapper.getRequest();
        }
        return sent;
    }

    @Override
    public RequestHead apply(Needs needs) {
        HttpServletRequest sent = unwrap(request);
        String peer = sent.getRemoteAddr();
        if (sent != request && !needs.ownProxies() && !Objects.equals(peer, request.getRemoteAddr())) {
            throw new IllegalStateException("A filter has replaced this request's address, and Weirgate cannot see "
                    + "whom that filter trusts: list your proxies in weirgate.trusted-proxies or the policy");
        }
        boolean hasTarget = needs.target() && purpose != Purpose.PASSWORD_AT_ANY_PATH;
        boolean mayBePreflight = purpose == Purpose.REQUEST && sent.getMethod().equals("OPTIONS");
        String[] names = mayBePreflight ? needs.optionsHeaders() : needs.headers();
        return new RequestHead(
                needs.method() || mayBePreflight ? request.getMethod() : null,
                hasTarget ? target(sent) : null,
                hasTarget ? mount(sent) : null,
                peer,
                names.length == 0 ? List.of() : headers(names, needs, sent),
                needs.user() && attributes.get("user") == null ? signedInUser() : null,
                attributes);
    }

    private static String target(HttpServletRequest sent) {
        String query = sent.getQueryString();
        return query == null ? sent.getRequestURI() : sent.getRequestURI() + '?' + query;
    }

    /** A servlet that is mapped to a prefix has a path info. For any other, the servlet path is the whole path. */
    private static String mount(HttpServletRequest sent) {
        return sent.getPathInfo() == null ? sent.getContextPath() : sent.getContextPath() + sent.getServletPath();
    }

    private List<String> headers(String[] names, Needs needs, HttpServletRequest sent) {
        List<String> headers = new ArrayList<>();
        for (String name : names) {
            // Start-up refuses trusted proxies beside Tomcat's setting, but a reload can add them.
            if (needs.ownProxies() && proxies.isRewritten(name)) {
                continue;
            }
            for (Enumeration<String> values = sent.getHeaders(name); values.hasMoreElements();) {
                Collections.addAll(headers, name, values.nextElement());
            }
        }
        return headers;
    }

    private String signedInUser() {
        Principal principal = request.getUserPrincipal();
        return principal == null ? null : principal.getName();
    }
}
