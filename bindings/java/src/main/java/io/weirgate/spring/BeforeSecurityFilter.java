package io.weirgate.spring;

import io.weirgate.internal.HttpDecision;
import jakarta.servlet.Filter;
import jakarta.servlet.FilterChain;
import jakarta.servlet.ServletException;
import jakarta.servlet.ServletOutputStream;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.ServletResponse;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import jakarta.servlet.http.HttpServletResponseWrapper;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Objects;
import org.springframework.http.HttpHeaders;

/**
 * Limits the requests that Spring Security answers by itself, which never reach {@link RateLimitFilter}.
 *
 * <p>A sign-in is decided before its password is read. Any other request may turn out to have a user, so it is left to
 * the later filter unless something starts to answer it first.
 */
record BeforeSecurityFilter(RateLimitFilter later, List<String> signInPaths) implements Filter {
    private static final String DECIDING_RESPONSE = DecidingResponse.class.getName();

    /** Wraps the later filter, so that a request that reaches it is not decided here too. */
    static Filter handOver(RateLimitFilter later) {
        return (request, response, chain) -> {
            if (request.getAttribute(DECIDING_RESPONSE) instanceof DecidingResponse deciding) {
                deciding.undecided = false;
            }
            later.doFilter(request, response, chain);
        };
    }

    @Override
    public void doFilter(ServletRequest servletRequest, ServletResponse response, FilterChain chain)
            throws IOException, ServletException {
        HttpServletRequest request = (HttpServletRequest) servletRequest;
        if (signInPaths.contains(request.getServletPath() + Objects.requireNonNullElse(request.getPathInfo(), ""))) {
            later.doFilter(request, response, chain);
            return;
        }
        DecidingResponse deciding = new DecidingResponse(later, request, (HttpServletResponse) response);
        request.setAttribute(DECIDING_RESPONSE, deciding);
        boolean failed = true;
        try {
            chain.doFilter(request, deciding);
            deciding.decide();
            failed = false;
        } catch (Refused refused) {
            failed = false;
        } finally {
            deciding.finish(failed);
        }
    }

    /** Stops whatever was about to answer a request that has just been refused. */
    private static final class Refused extends RuntimeException {
        private static final long serialVersionUID = 1L;

        Refused() {
            super("refused by a rate limit", null, false, false);
        }
    }

    /** Decides the request, if the later filter has not, as soon as anything starts to write a response. */
    private static final class DecidingResponse extends HttpServletResponseWrapper {
        private final RateLimitFilter filter;
        private final HttpServletRequest request;
        private final HttpServletResponse response;
        private boolean undecided = true;
        private HttpDecision decided;

        DecidingResponse(RateLimitFilter filter, HttpServletRequest request, HttpServletResponse response) {
            super(response);
            this.filter = filter;
            this.request = request;
            this.response = response;
        }

        void decide() {
            if (!undecided) {
                return;
            }
            undecided = false;
            try {
                decided = filter.limiter().admit(filter.engine(), request, response);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
            if (decided != null && !decided.allowed()) {
                throw new Refused();
            }
        }

        void finish(boolean failed) {
            if (decided != null && decided.hold() != null) {
                new CompletionReporter(decided.hold(), request, response).afterHandler(failed);
            }
        }

        /** Decides before a challenge is added: on a refusal, it would reveal that the password was wrong. */
        private void decideIfChallenge(String header) {
            if (undecided && HttpHeaders.WWW_AUTHENTICATE.equalsIgnoreCase(header)) {
                decide();
            }
        }

        @Override
        public void setHeader(String name, String value) {
            decideIfChallenge(name);
            super.setHeader(name, value);
        }

        @Override
        public void addHeader(String name, String value) {
            decideIfChallenge(name);
            super.addHeader(name, value);
        }

        @Override
        public void sendError(int status) throws IOException {
            decide();
            super.sendError(status);
        }

        @Override
        public void sendError(int status, String message) throws IOException {
            decide();
            super.sendError(status, message);
        }

        @Override
        public void sendRedirect(String location) throws IOException {
            decide();
            super.sendRedirect(location);
        }

        @Override
        public void flushBuffer() throws IOException {
            decide();
            super.flushBuffer();
        }

        @Override
        public ServletOutputStream getOutputStream() throws IOException {
            decide();
            return super.getOutputStream();
        }

        @Override
        public PrintWriter getWriter() throws IOException {
            decide();
            return super.getWriter();
        }
    }
}
