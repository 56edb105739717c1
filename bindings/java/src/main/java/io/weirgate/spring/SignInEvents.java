package io.weirgate.spring;

import jakarta.servlet.ServletRequest;
import org.springframework.context.ApplicationListener;
import org.springframework.security.authentication.AuthenticationTrustResolverImpl;
import org.springframework.security.authentication.event.AbstractAuthenticationEvent;
import org.springframework.security.authentication.event.AbstractAuthenticationFailureEvent;
import org.springframework.security.authentication.event.AuthenticationSuccessEvent;
import org.springframework.security.core.context.SecurityContextHolder;
import org.springframework.web.context.request.RequestContextHolder;
import org.springframework.web.context.request.ServletRequestAttributes;

/** Marks the request in which Spring Security has accepted or turned down a sign-in, in a filter or in a controller. */
final class SignInEvents implements ApplicationListener<AbstractAuthenticationEvent> {
    /** An event does not name its request, and under {@code @EnableWebMvc} Spring's holder is empty in filters. */
    private static final ThreadLocal<ServletRequest> IN_FILTERS = new ThreadLocal<>();

    static void enter(ServletRequest request) {
        IN_FILTERS.set(request);
    }

    static void leave() {
        IN_FILTERS.remove();
    }

    static boolean isSignedIn() {
        var authentication = SecurityContextHolder.getContext().getAuthentication();
        return new AuthenticationTrustResolverImpl().isAuthenticated(authentication);
    }

    @Override
    public void onApplicationEvent(AbstractAuthenticationEvent event) {
        ServletRequest request = RequestContextHolder.getRequestAttributes() instanceof ServletRequestAttributes current
                ? current.getRequest()
                : IN_FILTERS.get();
        boolean failed = event instanceof AbstractAuthenticationFailureEvent;
        if (request != null && (failed || event instanceof AuthenticationSuccessEvent)) {
            CompletionReporter.noteSignIn(request, !failed);
        }
    }

    /** The request is known only on its own thread. */
    @Override
    public boolean supportsAsyncExecution() {
        return false;
    }
}
